//! The `varve` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    // Memory that a step frees is wanted by the next, and taking it from the system again means zeroing it again.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
    varve::cli::main()
}
