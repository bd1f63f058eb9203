#include <stdio.h>
#include <stdlib.h>

/* Unlike assert, it cannot be compiled out. */
#define CHECK(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))
