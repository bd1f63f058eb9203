/* What malloc(3), posix_memalign(3) and glibc's manual promise. Built with -fno-builtin. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

/* Older C libraries lack these, so they are resolved only when the program starts. */
void free_sized(void *, size_t) __attribute__((weak));
void free_aligned_sized(void *, size_t, size_t) __attribute__((weak));
void *__libc_malloc(size_t);
void __libc_free(void *);

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FAILS(call, error) (errno = 0, CHECK((call) == NULL && errno == (error)))

static const size_t SIZES[] = {1, 8, 9, 24, 40, 100, 4097, 32769, 131073, 3 << 20, 33 << 20};
static const size_t TOO_LARGE[] = {
    (size_t)1 << 62, PTRDIFF_MAX, (size_t)PTRDIFF_MAX + 1, SIZE_MAX - 4096, SIZE_MAX - 8, SIZE_MAX,
};

static int all_are(const unsigned char *bytes, size_t size, unsigned char value) {
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void *fill(void *block, size_t size, size_t align, int value) {
    CHECK(block != NULL && (uintptr_t)block % align == 0 && malloc_usable_size(block) >= size);
    return memset(block, value, malloc_usable_size(block));
}

static void every_function_is_ours(void) {
    const char *names[] = {
        "malloc", "free", "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc",
        "memalign", "valloc", "pvalloc", "malloc_usable_size", "malloc_trim", "free_sized",
        "free_aligned_sized", "mallinfo", "mallinfo2", "malloc_stats", "malloc_info",
    };
    for (size_t i = 0; i < COUNT(names); i++) {
        Dl_info info;
        CHECK(dladdr(dlsym(RTLD_DEFAULT, names[i]), &info));
        CHECK(strstr(info.dli_fname, "libspanlock_preload.so"));
    }
    free(fill(__libc_malloc(50), 50, 16, 1));
    __libc_free(malloc(50));
}

static void zero_sizes_give_distinct_blocks(void) {
    void *aligned = NULL;
    CHECK(posix_memalign(&aligned, 1 << 20, 0) == 0);
    void *blocks[] = {
        malloc(0), malloc(0), calloc(0, 8), calloc(SIZE_MAX, 0), realloc(NULL, 0), aligned,
        reallocarray(NULL, 0, 0), aligned_alloc(64, 0), memalign(64, 0), valloc(0), pvalloc(0),
    };
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(blocks[i] != NULL);
        for (size_t j = 0; j < i; j++) CHECK(blocks[i] != blocks[j]);
    }
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    errno = 0;
    CHECK(realloc(malloc(10), 0) == NULL && reallocarray(malloc(10), 5, 0) == NULL && errno == 0);
}

static void null_is_harmless(void) {
    free(NULL);
    free_sized(NULL, 0);
    free_aligned_sized(NULL, 64, 0);
    CHECK(malloc_usable_size(NULL) == 0);
}

static void usable_bytes_do_not_overlap(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        void *blocks[3];
        for (int j = 0; j < 3; j++) blocks[j] = fill(malloc(SIZES[i]), SIZES[i], 16, j + 1);
        for (int j = 0; j < 3; j++) {
            CHECK(all_are(blocks[j], malloc_usable_size(blocks[j]), j + 1));
            free_sized(blocks[j], SIZES[i]);
        }
    }
}

static void calloc_clears_reused_memory(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        free(fill(malloc(SIZES[i]), SIZES[i], 16, 0xff));
        void *block = calloc(SIZES[i], 1);
        CHECK(block != NULL && all_are(block, SIZES[i], 0));
        free(block);
    }
}

static void realloc_keeps_all_usable_bytes(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        for (size_t j = 0; j < COUNT(SIZES); j++) {
            void *block = fill(j % 2 ? malloc(SIZES[i]) : valloc(SIZES[i]), SIZES[i], 16, 7);
            size_t usable = malloc_usable_size(block);
            block = realloc(block, SIZES[j]);
            CHECK(block != NULL && all_are(block, usable < SIZES[j] ? usable : SIZES[j], 7));
            free(fill(block, SIZES[j], 16, 0));
        }
    }
}

static void too_much_fails_with_enomem_and_keeps_the_block(void) {
    for (size_t i = 0; i < COUNT(TOO_LARGE); i++) {
        size_t size = TOO_LARGE[i];
        FAILS(malloc(size), ENOMEM);
        FAILS(calloc(1, size), ENOMEM);
        FAILS(calloc(size, 4), ENOMEM);
        FAILS(aligned_alloc(4096, size), ENOMEM);
        FAILS(memalign((size_t)1 << 30, size), ENOMEM);
        FAILS(valloc(size), ENOMEM);
        FAILS(pvalloc(size), ENOMEM);
        void *out = &out;
        errno = 0;
        CHECK(posix_memalign(&out, 64, size) == ENOMEM && out == &out && errno == 0);
    }
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        void *volatile block = fill(malloc(SIZES[i]), SIZES[i], 16, 9);
        for (size_t j = 0; j < COUNT(TOO_LARGE); j++) {
            FAILS(realloc(block, TOO_LARGE[j]), ENOMEM);
            FAILS(reallocarray(block, TOO_LARGE[j], 4), ENOMEM);
        }
        CHECK(all_are(block, SIZES[i], 9));
        free(block);
    }
}

static void every_alignment_is_kept(void) {
    for (size_t align = 1; align <= (size_t)1 << 30; align *= 2) {
        for (size_t i = 0; i < COUNT(SIZES); i += 3) {
            size_t size = SIZES[i];
            free_aligned_sized(fill(aligned_alloc(align, size), size, align, 1), align, size);
            free(fill(memalign(align, size), size, align, 1));
            void *out = NULL;
            if (align < sizeof out) continue;
            CHECK(posix_memalign(&out, align, size) == 0);
            free(fill(out, size, align, 1));
        }
    }
    size_t page = sysconf(_SC_PAGESIZE);
    free(fill(valloc(1), 1, page, 1));
    free(fill(pvalloc(page + 1), 2 * page, page, 1));
}

static void bad_alignments_are_refused(void) {
    const size_t bad[] = {0, 3, 24, 4097, SIZE_MAX};
    void *out = &out;
    for (size_t i = 0; i < COUNT(bad); i++) {
        FAILS(aligned_alloc(bad[i], 64), EINVAL);
        errno = 0;
        CHECK(posix_memalign(&out, bad[i], 64) == EINVAL && out == &out && errno == 0);
    }
    CHECK(posix_memalign(&out, sizeof out / 2, 64) == EINVAL);
    CHECK(posix_memalign(&out, (size_t)1 << 63, 64) == ENOMEM && out == &out);
    FAILS(memalign(SIZE_MAX, 64), EINVAL);
    free(fill(memalign(100, 64), 64, 128, 1));
    free(fill(memalign(0, 64), 64, 16, 1));
}

static void success_keeps_errno(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        errno = EDOM;
        free(realloc(calloc(SIZES[i], 1), 2 * SIZES[i]));
        CHECK(errno == EDOM);
    }
}

static size_t resident_bytes(void) {
    size_t pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm != NULL && fscanf(statm, "%*u %zu", &pages) == 1);
    fclose(statm);
    return pages * sysconf(_SC_PAGESIZE);
}

/* Run with a release delay so long that nothing else gives the memory back first. */
static void trimming_returns_memory(void) {
    static void *blocks[1 << 16];
    malloc_trim(0);
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = fill(malloc(1024), 1024, 16, 1);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    CHECK(malloc_trim(0) == 1);
    /* A chunk that was being pre-zeroed meanwhile may still arrive. */
    for (int tries = 0; malloc_trim(0) != 0; tries++) CHECK(tries < 8);
    CHECK(resident_bytes() < before + (16 << 20));
}

/* As a program that was linked before glibc 2.26 refers to it. */
static void the_old_name_of_free_works(void) {
#if defined __GLIBC__ && defined __x86_64__
    void cfree(void *);
    __asm__(".symver cfree, cfree@GLIBC_2.2.5");
    size_t before = resident_bytes();
    for (int i = 0; i < 1000; i++) cfree(fill(malloc(100000), 100000, 16, 1));
    CHECK(resident_bytes() < before + (50 << 20));
#endif
}

static void the_reports_have_our_figures(void) {
    size_t before = mallinfo2().uordblks;
    void *block = fill(malloc(50 << 20), 50 << 20, 16, 1);
    struct mallinfo2 info = mallinfo2();
    CHECK(info.uordblks - before >= 49 << 20 && info.uordblks - before < 54 << 20);
    CHECK(info.arena == info.uordblks + info.fordblks);

    FILE *file = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    malloc_stats();
    dup2(saved, STDERR_FILENO);
    CHECK(malloc_info(0, file) == 0 && malloc_info(1, file) == -1 && errno == EINVAL);
    rewind(file);
    size_t used = 0, system = 0;
    for (char line[200]; fgets(line, sizeof line, file);) {
        sscanf(line, "in use bytes = %zu", &used);
        sscanf(line, "<system type=\"current\" size=\"%zu", &system);
    }
    CHECK(used >= 50 << 20 && system >= 50 << 20);
    fclose(file);
    free(block);
}

int main(void) {
    every_function_is_ours();
    zero_sizes_give_distinct_blocks();
    null_is_harmless();
    the_old_name_of_free_works();
    usable_bytes_do_not_overlap();
    calloc_clears_reused_memory();
    realloc_keeps_all_usable_bytes();
    too_much_fails_with_enomem_and_keeps_the_block();
    every_alignment_is_kept();
    bad_alignments_are_refused();
    success_keeps_errno();
    trimming_returns_memory();
    the_reports_have_our_figures();
}
