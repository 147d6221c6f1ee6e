//! The binary embeds `sql/`, which cargo does not watch by itself.

fn main() {
    println!("cargo::rerun-if-changed=sql");
}
