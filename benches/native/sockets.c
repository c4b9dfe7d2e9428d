/* The machine's own limit for a quiet stream: blocking UDP sockets on loopback, with or without a sync of each message. */
#include "worker.h"
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* As in a recording: the length of a segment file, and of the header that a message has there. */
enum { SEGMENT_LENGTH = 128 << 20, HEADER_LENGTH = 32, NO_FILE = -1 };

typedef struct {
    int socket, file;
} end_t;

static long must(long result) {
    if (result < 0) fail("a socket or a file failed", strerror(errno));
    return result;
}

/* The channel ends with the port. */
static struct sockaddr_in address_of(const run_t *run) {
    uint16_t port = (uint16_t)atoi(strrchr(run->channel, ':') + 1);
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static end_t *new_end(void) {
    end_t *end = malloc(sizeof *end);
    *end = (end_t){(int)must(socket(AF_INET, SOCK_DGRAM, 0)), NO_FILE};
    return end;
}

static void *open_receiver(const run_t *run, int stream_id) {
    (void)stream_id;
    end_t *end = new_end();
    struct sockaddr_in address = address_of(run);
    struct timeval patience = {.tv_sec = GIVE_UP_NANOS / 1000000000};
    must(setsockopt(end->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience));
    must(bind(end->socket, (struct sockaddr *)&address, sizeof address));
    return end;
}

/* Only the way out is synced, so that a round trip has one sync. */
static void *open_syncing_receiver(const run_t *run, int stream_id) {
    end_t *end = open_receiver(run, stream_id);
    if (stream_id == run->stream_id) {
        end->file = (int)must(open(run->directory, O_TMPFILE | O_WRONLY, 0600));
        must(ftruncate(end->file, SEGMENT_LENGTH));
    }
    return end;
}

static void *open_sender(const run_t *run, int stream_id) {
    (void)stream_id;
    end_t *end = new_end();
    struct sockaddr_in address = address_of(run);
    must(connect(end->socket, (struct sockaddr *)&address, sizeof address));
    return end;
}

static int send_each(void *sender, const aconn_buffer_t *messages, int count) {
    for (int i = 0; i < count; i++) must(send(((end_t *)sender)->socket, messages[i].data, messages[i].length, 0));
    return count;
}

/* Blocks, so the subject needs no `await_message`. */
static int receive(void *receiver, checker_t *checker) {
    end_t *end = receiver;
    uint8_t frame[2048];
    memset(frame, 0, HEADER_LENGTH);
    size_t length = (size_t)must(recv(end->socket, frame + HEADER_LENGTH, sizeof frame - HEADER_LENGTH, 0));
    check(checker, frame + HEADER_LENGTH, length);
    if (end->file != NO_FILE) {
        must(write(end->file, frame, HEADER_LENGTH + length));
        must(fdatasync(end->file));
    }
    return 1;
}

static void close_end(void *argument) {
    end_t *end = argument;
    close(end->socket);
    if (end->file != NO_FILE) close(end->file);
    free(end);
}

const subject_t SOCKETS = {"sockets", open_receiver, open_sender, send_each, receive, close_end, close_end, NULL, NULL};
const subject_t SYNCED_SOCKETS = {"synced-sockets", open_syncing_receiver, open_sender, send_each, receive, close_end, close_end, NULL, NULL};
