mod contention;

#[unsafe(no_mangle)]
extern "C" fn contend() {
    contention::run();
}
