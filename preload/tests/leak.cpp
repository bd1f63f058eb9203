// Leaks from a template, after checking that C++'s own allocation rules hold.
#include <cstdint>
#include <new>

#include "check.h"

void *volatile last;

namespace store {
template <typename T> struct Cache {
    __attribute__((noipa)) void remember(int count) { last = new T[count]; }
};
}

struct alignas(256) Aligned {
    char bytes[300];
};

int main() {
    auto *aligned = new Aligned;
    last = aligned;
    CHECK(reinterpret_cast<std::uintptr_t>(last) % 256 == 0);
    delete aligned;

    volatile std::size_t too_much = std::size_t(1) << 62;
    CHECK(operator new(too_much, std::nothrow) == nullptr);
    try {
        last = operator new(too_much);
        CHECK(false);
    } catch (const std::bad_alloc &) {
    }

    store::Cache<long> cache;
    for (int tick = 0; tick < 4096; tick++) cache.remember(2048);
}
