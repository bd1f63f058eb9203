/* A library that allocates while it is loaded and unloaded, and has thread-local storage. */
#include <pthread.h>
#include <string.h>

#include "check.h"

static __thread char scratch[512];
static char *kept;

static void after_fork(void) { free(strdup("inside a fork handler")); }

/* Linked into a program, this runs before the preloaded library's own constructors. The heap grows
 * far enough for the allocator to want its background thread. */
__attribute__((constructor)) static void load(void) {
    CHECK(pthread_atfork(after_fork, after_fork, after_fork) == 0);
    kept = strdup("from the constructor");
    static void *blocks[2048];
    for (int i = 0; i < 2048; i++) CHECK((blocks[i] = malloc(8192)) != NULL);
    for (int i = 0; i < 2048; i++) free(blocks[i]);
}

/* And this after its destructors. */
__attribute__((destructor)) static void unload(void) {
    kept = realloc(kept, 1 << 20);
    CHECK(strcmp(kept, "from the constructor") == 0);
    free(kept);
}

int touch(void) { return ++scratch[0]; }
