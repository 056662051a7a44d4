#include "faults/steps.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONG_BODY_BYTES = 70000 };

static const char *body_of(int number)
{
    static char long_body[LONG_BODY_BYTES];
    if (long_body[0] == '\0')
        memset(long_body, 'x', sizeof long_body - 1);
    return number == 0 ? "short" : long_body;
}

rm_status message_new(int number, rm_message **out)
{
    RMI_TRY(rm_message_new_text(body_of(number), out));
    RMI_TRY(rm_message_set_int_property(*out, "number", number));
    RMI_TRY(rm_message_set_string_property(*out, "JMSXGroupID", number == 0 ? "first" : "second"));
    return rm_message_set_correlation_id(*out, "a correlation id that is longer than a first buffer");
}

void fill_source(stage *at)
{
    rm_session *session = NULL;
    rm_sender *sender = NULL;
    RM_EXPECT_OK(rm_session_open(at->connection, RM_TRANSACTED, &session));
    RM_EXPECT_OK(rm_sender_open(session, at->source, &sender));
    for (int number = 0; number < MESSAGES; number++) {
        rm_message *message = NULL;
        RM_EXPECT_OK(message_new(number, &message));
        RM_EXPECT_OK(rm_sender_send(sender, message));
        rm_message_free(message);
    }
    RM_EXPECT_OK(rm_session_commit(session));
    rm_session_free(session);
}

static void expect_whole(const rm_message *message, int number)
{
    const char *text = NULL;
    int32_t found = -1;
    RM_EXPECT_OK(rm_message_get_int_property(message, "number", &found));
    RM_EXPECT_INT(found, number);
    RM_EXPECT_OK(rm_message_get_text(message, &text));
    RM_EXPECT_TEXT(text, body_of(number));
    RM_EXPECT_OK(rm_message_get_correlation_id(message, &text));
    RM_EXPECT_TEXT(text, "a correlation id that is longer than a first buffer");
}

void expect_messages(stage *at, const char *queue, int count)
{
    int64_t depth = -1;
    RM_EXPECT_OK(rm_queue_get_depth(at->connection, queue, &depth));
    RM_EXPECT_INT(depth, count);
    if (count == 0)
        return;
    rm_session *session = NULL;
    rm_receiver *receiver = NULL;
    RM_EXPECT_OK(rm_session_open(at->connection, RM_TRANSACTED, &session));
    RM_EXPECT_OK(rm_receiver_open(session, queue, NULL, &receiver));
    for (int number = 0; number < count; number++) {
        rm_message *message = NULL;
        RM_EXPECT_OK(rm_receiver_receive(receiver, TEST_PATIENCE_MS, &message));
        expect_whole(message, number);
        rm_message_free(message);
    }
    RM_EXPECT_OK(rm_session_commit(session));
    rm_session_free(session);
}

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    RM_EXPECT(folder != NULL);
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static void expect_explained(fault_kind kind, rm_status status)
{
    bool explained = kind == FAULT_ALLOCATION ? status == RM_NO_MEMORY
                                              : strstr(rm_last_error(), "an injected fault") != NULL;
    /* There is no reason to read when the first handle is refused, and a refused savepoint looks lost. */
    explained |= kind == FAULT_REFUSAL && (status == RM_NO_MEMORY || status == RM_ROLLED_BACK);
    if (status != RM_OK && !explained)
        RM_ABORT("%s hides the cause of a fault of kind %d", rm_status_name(status), kind);
}

/* Returns whether a step failed. */
static bool play(const scene *played, stage *at, fault_kind kind, int depth)
{
    at->run++;
    RM_EXPECT_OK(rm_connection_open(at->url, &at->connection));
    RM_EXPECT_OK(rm_connection_start(at->connection));
    if (played->prepare != NULL)
        played->prepare(at);
    fault_arm(kind, depth);
    rm_status status = played->act(at);
    expect_explained(kind, status);
    rm_session_free(at->session);
    at->session = NULL;
    bool failed = fault_disarm();
    RM_EXPECT(status == RM_OK || (failed && kind != FAULT_NONE));
    played->verify(at, status == RM_OK);
    rm_connection_free(at->connection);
    return failed;
}

void fail_each_step(const scene *played)
{
    /* Steps are told apart by their callers. The quick form looks at only the nearest. */
    const char *wanted = getenv("FAULTS_DEPTH");
    int depth = wanted != NULL ? (int)strtol(wanted, NULL, 10) : played->is_short ? 4 : 2;
    RM_ONLY_IF(fx_database()->durable &&
               (wanted != NULL || played->is_short || played->is_busy || !fx_database()->server));
    stage at = {.source = fx_unique("source"), .target = fx_unique("target"), .table = fx_table()};
    /* TLS has no steps of ours, and would take most of the time. */
    at.url = fx_database()->server ? fx_url_with(fx_url(), "sslmode=disable") : fx_url();
    RM_EXPECT_OK(rm_connection_open(NULL, &at.connection));
    RM_EXPECT_OK(rm_queue_create(at.connection, at.source, played->queues));
    RM_EXPECT_OK(rm_queue_create(at.connection, at.target, played->queues));
    rm_connection_free(at.connection);

    play(played, &at, FAULT_NONE, depth);
    long handles = fault_open_handles();
    int descriptors = open_descriptors();
    for (fault_kind kind = FAULT_ALLOCATION; kind <= FAULT_LOST_REPLY; kind++) {
        int before = at.run;
        while (play(played, &at, kind, depth)) {
            test_allow_seconds(90);
            RM_EXPECT_INT(fault_open_handles(), handles);
        }
        RM_EXPECT(at.run > before + 1);
    }
    /* SQLite keeps a few closed descriptors for reuse while another connection has the file. */
    RM_EXPECT(open_descriptors() <= descriptors + (fx_database()->server ? 0 : 4));
    if (wanted != NULL)
        printf("%d steps failed\n", at.run - 4);
}
