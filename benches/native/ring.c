/* The limit: a single-producer ring in shared memory, with fixed-size slots, no headers and no driver. */
#include "worker.h"
#include <stdatomic.h>
#include <sys/mman.h>

enum { RING_BYTES = 1 << 20 };

typedef struct {
    _Alignas(128) atomic_size_t written;
    _Alignas(128) atomic_size_t read;
    _Alignas(128) size_t read_as_last_seen;
    _Alignas(128) size_t size;
    _Alignas(128) uint8_t slots[RING_BYTES];
} ring_t;

/* Each flow opens its receiver and then its sender. */
static ring_t *newest;

static void *open_receiver(const run_t *run, int stream_id) {
    (void)stream_id;
    if (RING_BYTES % run->size != 0) fail("ring", "the size must be a power of two");
    newest = mmap(NULL, sizeof *newest, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (newest == MAP_FAILED) fail("ring", "no memory");
    newest->size = (size_t)run->size;
    return newest;
}

static void *open_sender(const run_t *run, int stream_id) {
    (void)run, (void)stream_id;
    return newest;
}

static int put(void *argument, const aconn_buffer_t *messages, int count) {
    ring_t *ring = argument;
    size_t size = ring->size, written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    if (written + (size_t)count * size - ring->read_as_last_seen > RING_BYTES) {
        ring->read_as_last_seen = atomic_load_explicit(&ring->read, memory_order_acquire);
        return 0;
    }
    for (int i = 0; i < count; i++, written += size) {
        if (size == 32) memcpy(ring->slots + written % RING_BYTES, messages[i].data, 32);
        else memcpy(ring->slots + written % RING_BYTES, messages[i].data, size);
    }
    atomic_store_explicit(&ring->written, written, memory_order_release);
    return count;
}

static int take(void *argument, checker_t *checker) {
    ring_t *ring = argument;
    size_t size = ring->size, read = atomic_load_explicit(&ring->read, memory_order_relaxed);
    size_t written = atomic_load_explicit(&ring->written, memory_order_acquire);
    int count = 0;
    for (; read < written && count < FRAGMENT_LIMIT; read += size, count++) check(checker, ring->slots + read % RING_BYTES, size);
    if (count > 0) atomic_store_explicit(&ring->read, read, memory_order_release);
    return count;
}

static void close_sender(void *ring) { munmap(ring, sizeof(ring_t)); }

static void close_receiver(void *ring) { (void)ring; }

const subject_t RING = {"ring", open_receiver, open_sender, put, take, close_sender, close_receiver, NULL, NULL};
