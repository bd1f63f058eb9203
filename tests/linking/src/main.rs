mod contention;

fn main() {
    contention::run();
}
