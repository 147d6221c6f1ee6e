// The pages work without this script. It loads their parts in place, and adds keys.
"use strict";

async function load(holder) {
  const path = holder.dataset.load;
  delete holder.dataset.load;
  holder.setAttribute("aria-busy", "true");
  holder.textContent = "Loading…";
  try {
    const response = await fetch(path);
    const part = new DOMParser().parseFromString(await response.text(), "text/html").querySelector(".part");
    holder.replaceChildren(part ?? "Reload the page and sign in again.");
  } catch {
    holder.textContent = "The server did not answer. Reload the page.";
  }
  holder.removeAttribute("aria-busy");
}

function loadVisible() {
  for (const holder of document.querySelectorAll("[data-load]")) {
    if (!holder.closest("details:not([open])")) load(holder);
  }
}

loadVisible();
document.addEventListener("toggle", loadVisible, true);

document.addEventListener("keydown", (event) => {
  const command = event.ctrlKey || event.metaKey;
  if (command && event.key === "Enter") return event.target.form?.requestSubmit();
  // A held key must not judge the next pair too.
  if (command || event.altKey || event.repeat || event.target.matches("input, textarea, select")) return;
  // The key's place counts where the layout has no Latin letters.
  const key = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace("Key", "");
  document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`)?.click();
});
