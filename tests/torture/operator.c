/* An operator who keeps pausing, altering, moving, retrying, releasing and looking. */
#include <inttypes.h>
#include <poll.h>
#include <rm/admin.h>
#include <stdio.h>
#include <unistd.h>

#include "torture/torture.h"

enum { MEAN_GAP_MS = 150, LONGEST_PAUSE_MS = 300 };

static const char *const tuned[] = {"parallel", "serial",  "grouped", "limited",
                                    "keyed",    "delayed", "selected"};
enum { TUNED = sizeof tuned / sizeof *tuned, LIMITED = 3, SELECTED = 6 };

static rm_connection *connection;
static uint64_t chance;

/* These queues have no attribute that is text. */
static rm_status copy_options(const rm_queue_info *queue, void *out)
{
    *(rm_queue_options *)out = *queue->options;
    return RM_OK;
}

static rm_status edit(const char *queue, void (*change)(rm_queue_options *options))
{
    rm_queue_options options;
    rm_status status = rm_queue_list(connection, queue, copy_options, &options);
    if (status != RM_OK)
        return status;
    change(&options);
    return rm_queue_alter(connection, queue, &options);
}

static void inhibit(rm_queue_options *options)
{
    int64_t directions = 1 + draw(&chance, 3);
    options->send_inhibited = directions & 1;
    options->receive_inhibited = directions & 2;
}

static void allow(rm_queue_options *options)
{
    options->send_inhibited = options->receive_inhibited = false;
}

/* Goes on retrying meanwhile, or dead letters would hold up their groups for as long as this takes. */
static void resume(const char *queue)
{
    rm_queue_options options;
    while (!worked(rm_queue_list(connection, queue, copy_options, &options)) ||
           ((options.send_inhibited || options.receive_inhibited) && !worked(edit(queue, allow)))) {
        worked(operator_retry(connection));
        test_sleep_ms(20);
    }
}

static rm_status pause_and_resume(void)
{
    const char *queue = tuned[draw(&chance, TUNED)];
    rm_status status = edit(queue, inhibit);
    worked(status);
    test_sleep_ms(draw(&chance, LONGEST_PAUSE_MS));
    resume(queue);
    return status;
}

static void tune(rm_queue_options *options)
{
    options->keep_ms = draw(&chance, 3) == 0 ? 1000 : 0;
    options->max_message_bytes = draw(&chance, 2) * 1000000;
}

static rm_status alter(void)
{
    return edit(tuned[draw(&chance, TUNED)], tune);
}

static void move_limit(rm_queue_options *options)
{
    options->max_depth = 10 + draw(&chance, DEPTH);
}

static void switch_limit(rm_queue_options *options)
{
    options->max_depth = options->max_depth == 0 ? DEPTH : 0;
}

static void restore_limit(rm_queue_options *options)
{
    options->max_depth = DEPTH;
}

/* No open transaction sends to 'selected', so a limit there excuses no wait. */
static rm_status change_limit(void)
{
    return draw(&chance, 3) != 0 ? edit(tuned[LIMITED], move_limit) : edit(tuned[SELECTED], switch_limit);
}

static rm_status change_messages(rm_connection *through, rm_message_filter filter, rm_admin_change change)
{
    int64_t count = 0;
    return rm_admin_change_messages(through, &filter, &change, &count);
}

static rm_status move(void)
{
    bool back = draw(&chance, 3) == 0;
    rm_message_filter filter = RM_MESSAGE_FILTER_INIT;
    rm_admin_change change = RM_ADMIN_CHANGE_INIT(RM_ADMIN_MOVE);
    filter.queue = back ? "overflow" : "parallel";
    filter.selector = draw(&chance, 2) == 0 ? "number / 2 * 2 = number" : NULL;
    filter.states = draw(&chance, 2) == 0 ? RM_MESSAGE_WAITING : RM_MESSAGE_UNCONSUMED;
    filter.limit = 1 + draw(&chance, 30);
    change.to_queue = back ? "parallel" : "overflow";
    return change_messages(connection, filter, change);
}

rm_status operator_retry(rm_connection *through)
{
    rm_message_filter filter = RM_MESSAGE_FILTER_INIT;
    filter.queue = RM_DEAD_QUEUE;
    return change_messages(through, filter, (rm_admin_change)RM_ADMIN_CHANGE_INIT(RM_ADMIN_RETRY));
}

static rm_status retry(void)
{
    return operator_retry(connection);
}

static rm_status release(void)
{
    rm_message_filter filter = RM_MESSAGE_FILTER_INIT;
    filter.queue = tuned[draw(&chance, SELECTED)];
    return change_messages(connection, filter, (rm_admin_change)RM_ADMIN_CHANGE_INIT(RM_ADMIN_RELEASE));
}

static rm_status create_and_delete(void)
{
    rm_status status = rm_queue_create(connection, "scratch", NULL);
    return status == RM_OK ? rm_queue_delete(connection, "scratch", true) : status;
}

static rm_status ignore_queue(const rm_queue_state *state, void *unused)
{
    (void)state;
    (void)unused;
    return RM_OK;
}

static rm_status list(void)
{
    return rm_admin_list_queues(connection, NULL, ignore_queue, NULL);
}

static rm_status ignore_finding(const rm_finding *finding, void *unused)
{
    (void)finding;
    (void)unused;
    return RM_OK;
}

static rm_status diagnose(void)
{
    return rm_admin_diagnose(connection, RM_DEFAULT_OLD_MS, ignore_finding, NULL);
}

/* Retrying is there twice, since a dead letter holds up its group. It is the only verb of a soak. */
static const struct verb {
    const char *name;
    rm_status (*run)(void);
} verbs[] = {{"retry", retry},     {"retry", retry},
             {"alter", alter},     {"pause and resume", pause_and_resume},
             {"move", move},       {"change a limit", change_limit},
             {"release", release}, {"create and delete", create_and_delete},
             {"list", list},       {"doctor", diagnose}};

static bool input_ends_within(int64_t duration_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, (int)duration_ms) > 0;
}

RM_CHILD(operate)
{
    int64_t number = 0, choices = setting("SOAK_SECONDS", 0) > 0 ? 1 : sizeof verbs / sizeof *verbs;
    connection = client_connect(argument, &number);
    chance = chance_of(number * STREAMS_PER_CLIENT);
    /* The last one may have been killed in a pause. */
    for (int i = 0; i < TUNED; i++)
        resume(tuned[i]);
    while (!input_ends_within(draw(&chance, 2 * MEAN_GAP_MS + 1))) {
        const struct verb *verb = &verbs[draw(&chance, choices)];
        rm_status status = verb->run();
        worked(status);
        history_add("note operator %" PRId64 " ms: %s: %s", test_now_ms(), verb->name,
                    rm_status_name(status));
    }
    PERSIST(edit(tuned[LIMITED], restore_limit));
    rm_connection_free(connection);
}

fx_process *operator_start(const char *argument)
{
    return fx_spawn(operate, "%s", argument);
}
