/* A plain program on Aeron's own C API: an exclusive publication, and a poll through its fragment assembler. */
#include "worker.h"
#include <aeronc.h>
#include <client/aeron_archive.h>
#include <stdlib.h>

typedef struct {
    aeron_subscription_t *subscription;
    aeron_fragment_assembler_t *assembler;
    checker_t *checker;
} receiver_t;

static int must(int result) {
    if (result < 0) fail("Aeron failed", aeron_errmsg());
    return result;
}

/* One for each driver of a run. */
static aeron_context_t *contexts[2];
static aeron_t *clients[2];

static aeron_t *client(const run_t *run) {
    int i = clients[0] && strcmp(aeron_context_get_dir(contexts[0]), run->directory) != 0;
    if (!clients[i]) {
        must(aeron_context_init(&contexts[i]));
        must(aeron_context_set_dir(contexts[i], run->directory));
        must(aeron_context_set_pre_touch_mapped_memory(contexts[i], true));
        must(aeron_init(&clients[i], contexts[i]));
        must(aeron_start(clients[i]));
    }
    return clients[i];
}

void close_aeron_client(void) {
    for (int i = 0; i < 2 && clients[i]; i++) {
        must(aeron_close(clients[i]));
        must(aeron_context_close(contexts[i]));
        clients[i] = NULL;
    }
}

static void on_message(void *receiver, const uint8_t *payload, size_t length, aeron_header_t *header) {
    (void)header;
    check(((receiver_t *)receiver)->checker, payload, length);
}

static receiver_t *new_receiver(void) {
    receiver_t *receiver = aligned_alloc(128, 128);
    must(aeron_fragment_assembler_create(&receiver->assembler, on_message, receiver));
    return receiver;
}

static void *subscribe(const run_t *run, int stream_id) {
    receiver_t *receiver = new_receiver();
    aeron_async_add_subscription_t *pending;
    must(aeron_async_add_subscription(&pending, client(run), run->channel, stream_id, NULL, NULL, NULL, NULL));
    for (int64_t since = now_nanos(); !must(aeron_async_add_subscription_poll(&receiver->subscription, pending));) {
        pause_or_fail(since, "a subscription");
    }
    return receiver;
}

static void *publish(const run_t *run, int stream_id) {
    aeron_exclusive_publication_t *publication;
    aeron_async_add_exclusive_publication_t *pending;
    must(aeron_async_add_exclusive_publication(&pending, client(run), run->channel, stream_id));
    int64_t since = now_nanos();
    while (!must(aeron_async_add_exclusive_publication_poll(&publication, pending))) pause_or_fail(since, "a publication");
    while (!aeron_exclusive_publication_is_connected(publication)) pause_or_fail(since, "a subscriber");
    return publication;
}

static int offer(void *publication, const aconn_buffer_t *messages, int count) {
    for (int sent = 0; sent < count;) {
        int64_t result = aeron_exclusive_publication_offer(publication, messages[sent].data, messages[sent].length, NULL, NULL);
        if (result > 0) sent++;
        else if (result < AERON_PUBLICATION_ADMIN_ACTION) must(-1);
        else if (result != AERON_PUBLICATION_ADMIN_ACTION) return sent;
    }
    return count;
}

static int poll_fragments(void *argument, checker_t *checker) {
    receiver_t *receiver = argument;
    receiver->checker = checker;
    return aeron_subscription_poll(receiver->subscription, aeron_fragment_assembler_handler, receiver->assembler, FRAGMENT_LIMIT);
}

static void close_publication(void *publication) { must(aeron_exclusive_publication_close(publication, NULL, NULL)); }

static void close_receiver(void *argument) {
    receiver_t *receiver = argument;
    must(aeron_subscription_close(receiver->subscription, NULL, NULL));
    aeron_fragment_assembler_delete(receiver->assembler);
    free(receiver);
}

static void note_id(aeron_archive_recording_descriptor_t *recording, void *id) { *(int64_t *)id = recording->recording_id; }

static aeron_archive_t *connect_to_archive(const run_t *run) {
    aeron_archive_context_t *context;
    aeron_archive_t *archive = NULL;
    must(aeron_archive_context_init(&context));
    must(aeron_archive_context_set_aeron(context, client(run)));
    must(aeron_archive_context_set_control_request_channel(context, "aeron:ipc"));
    must(aeron_archive_context_set_control_response_channel(context, "aeron:ipc"));
    must(aeron_archive_connect(&archive, context));
    aeron_archive_context_close(context);
    return archive;
}

static void *replay(const run_t *run, int stream_id) {
    aeron_archive_t *archive = connect_to_archive(run);
    int32_t found;
    int64_t id = -1;
    must(aeron_archive_list_recordings_for_uri(&found, archive, 0, 1, "", stream_id, note_id, &id));
    receiver_t *receiver = new_receiver();
    aeron_archive_replay_params_t whole;
    must(aeron_archive_replay_params_init(&whole));
    must(aeron_archive_replay(&receiver->subscription, archive, id, run->channel, -stream_id, &whole));
    aeron_archive_close(archive);
    return receiver;
}

/* The recorded position of the one publication that a run records. */
static int64_t *recorded_position;

static void *publish_recorded(const run_t *run, int stream_id) {
    aeron_archive_t *archive = connect_to_archive(run);
    int64_t subscription_id, archive_id = aeron_archive_get_archive_id(archive);
    must(aeron_archive_start_recording(&subscription_id, archive, run->channel, stream_id, AERON_ARCHIVE_SOURCE_LOCATION_LOCAL, true));
    aeron_archive_close(archive);
    aeron_exclusive_publication_t *publication = publish(run, stream_id);
    aeron_publication_constants_t constants;
    must(aeron_exclusive_publication_constants(publication, &constants));
    aeron_counters_reader_t *counters = aeron_counters_reader(client(run));
    int32_t id;
    for (int64_t since = now_nanos(); (id = aeron_archive_recording_pos_find_counter_id_by_session_id(counters, constants.session_id, archive_id)) < 0;) {
        pause_or_fail(since, "a recording");
    }
    recorded_position = aeron_counters_reader_addr(counters, id);
    return publication;
}

/* Nothing wakes Aeron's client, so it sleeps for as short a time as the kernel allows. */
static void nap(void *receiver) {
    (void)receiver;
    nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
}

static void await_recorded(void *publication) {
    int64_t position = aeron_exclusive_publication_position(publication), since = now_nanos();
    while (__atomic_load_n(recorded_position, __ATOMIC_ACQUIRE) < position) {
        if (now_nanos() - since > GIVE_UP_NANOS) fail("timed out", "the recorded position");
        nap(NULL);
    }
}

#define SUBJECT(name, subscribe, publish) \
    {name, subscribe, publish, offer, poll_fragments, close_publication, close_receiver, nap, await_recorded}
const subject_t AERON = SUBJECT("aeron", subscribe, publish);
const subject_t AERON_REPLAY = SUBJECT("aeron-replay", replay, publish);
const subject_t AERON_RECORDED = SUBJECT("aeron-recorded", subscribe, publish_recorded);
