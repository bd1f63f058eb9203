/* opener LIBRARY: opens it, and calls its `contend`. */
#include <dlfcn.h>

#include "../check.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    void *library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library);
    void (*contend)(void) = (void (*)(void))dlsym(library, "contend");
    CHECK(contend);
    contend();
    return 0;
}
