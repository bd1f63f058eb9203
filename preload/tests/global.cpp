// A library with a global that holds more than any leak, until its destructor runs.
#include <cstdlib>

extern "C" {
__attribute__((noipa)) static void fill_the_table(void **rows) { *rows = std::malloc(1 << 30); }
}

static struct Table {
    void *rows;
    Table() { fill_the_table(&rows); }
    ~Table() { std::free(rows); }
} table;
