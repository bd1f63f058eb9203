/* Programs that do little but call malloc and free. Arguments: NAME STEPS THREADS. Each prints a checksum. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t steps, threads;

static uint32_t draw(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1;
    return *state >> 32;
}

/* From 2^least up to 2^most, each doubling as likely as the next. */
static size_t any_size(uint64_t *state, unsigned least, unsigned most) {
    size_t base = (size_t)1 << (least + draw(state) % (most - least));
    return base + (draw(state) & (base - 1));
}

static uint64_t pair(void) {
    for (size_t step = steps; step > 0; step--) {
        void *volatile block = malloc(32);
        free(block);
    }
    return 0;
}

static uint64_t window(void) {
    enum { WIDTH = 4096 };
    static unsigned char *live[WIDTH];
    uint64_t state = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        unsigned char **slot = &live[step % WIDTH];
        sum += *slot ? **slot : 0;
        free(*slot);
        size_t size = 8 + draw(&state) % 249;
        *slot = malloc(size);
        (*slot)[0] = (*slot)[size - 1] = step;
    }
    return sum;
}

struct tree {
    struct tree *left, *right;
    uint64_t value;
};

static struct tree *grow(unsigned depth, size_t *nodes) {
    struct tree *tree = malloc(sizeof *tree);
    tree->value = ++*nodes;
    tree->left = depth ? grow(depth - 1, nodes) : NULL;
    tree->right = depth ? grow(depth - 1, nodes) : NULL;
    return tree;
}

static uint64_t fell(struct tree *tree) {
    uint64_t sum = tree->value + (tree->left ? fell(tree->left) + fell(tree->right) : 0);
    free(tree);
    return sum;
}

static uint64_t trees(void) {
    enum { KEPT = 16 };
    struct tree *kept[KEPT] = {0};
    uint64_t state = 1, sum = 0;
    for (size_t nodes = 0; nodes < steps;) {
        struct tree **slot = &kept[draw(&state) % KEPT];
        sum += *slot ? fell(*slot) : 0;
        *slot = grow(2 + draw(&state) % 15, &nodes);
    }
    return sum;
}

static uint64_t strings(void) {
    enum { BUCKETS = 1 << 16 };
    static char *table[BUCKETS];
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    uint64_t state = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        char *text = NULL;
        size_t len = 0;
        for (unsigned words = 1 + draw(&state) % 8; words > 0; words--) {
            size_t more = 2 + draw(&state) % 24;
            text = realloc(text, len + more + 1);
            memcpy(text + len, letters, more);
            text[len += more] = 0;
        }
        char **slot = &table[draw(&state) % BUCKETS];
        sum += *slot ? strlen(*slot) : 0;
        free(*slot);
        *slot = text;
    }
    return sum;
}

static uint64_t mixed(void) {
    enum { LIVE = 1 << 14 };
    static unsigned char *live[LIVE];
    uint64_t state = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        unsigned char **slot = &live[draw(&state) % LIVE];
        sum += *slot ? **slot : 0;
        free(*slot);
        size_t size = any_size(&state, 4, step % 16 ? 10 : 16);
        *slot = step % 5 ? malloc(size) : calloc(1, size);
        memset(*slot, step, size);
    }
    return sum;
}

enum { SLOTS = 256, BATCH = 64 };
static _Atomic(uint64_t **) slots[SLOTS];

static uint64_t consume(uint64_t **batch) {
    uint64_t sum = 0;
    for (size_t at = 0; batch && at < BATCH; at++) {
        sum += *batch[at];
        free(batch[at]);
    }
    free(batch);
    return sum;
}

static void *trade(void *seed) {
    uint64_t state = (uintptr_t)seed, sum = 0;
    for (size_t step = 0; step < steps / threads; step += BATCH) {
        uint64_t **batch = malloc(BATCH * sizeof *batch);
        for (size_t at = 0; at < BATCH; at++) {
            batch[at] = malloc(any_size(&state, 4, 9));
            *batch[at] = step;
        }
        sum += consume(atomic_exchange(&slots[draw(&state) % SLOTS], batch));
    }
    return (void *)(uintptr_t)sum;
}

static uint64_t exchange(void) {
    pthread_t ids[threads];
    uint64_t sum = 0;
    for (size_t at = 0; at < threads; at++) {
        if (pthread_create(&ids[at], NULL, trade, (void *)at) != 0) abort();
    }
    for (size_t at = 0; at < threads; at++) {
        void *part;
        pthread_join(ids[at], &part);
        sum += (uintptr_t)part;
    }
    for (size_t at = 0; at < SLOTS; at++) sum += consume(slots[at]);
    return sum;
}

static uint64_t zeroed(void) {
    uint64_t state = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        size_t size = any_size(&state, 18, 26);
        volatile unsigned char *block = calloc(1, size);
        for (size_t touch = 0; touch < 8; touch++) {
            size_t at = draw(&state) % size;
            block[at] = 1;
            sum += block[at] + block[size - 1 - at];
        }
        free((void *)block);
    }
    return sum;
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        uint64_t (*run)(void);
    } all[] = {
        {"c-pair", pair},   {"c-window", window},     {"c-trees", trees},   {"c-strings", strings},
        {"c-mixed", mixed}, {"c-exchange", exchange}, {"c-zeroed", zeroed},
    };
    for (size_t at = 0; count == 4 && at < sizeof all / sizeof *all; at++) {
        if (strcmp(words[1], all[at].name) == 0) {
            steps = strtoull(words[2], NULL, 10);
            threads = strtoull(words[3], NULL, 10);
            printf("%llu\n", (unsigned long long)all[at].run());
            return 0;
        }
    }
    return 2;
}
