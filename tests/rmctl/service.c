/* consume as a service, and as the first process of a container. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "rmctl/tools.h"

/* Starts a worker in a session of its own that ignores SIGTERM, and prints "worker PID" once it runs. */
#define START_WORKER                                                                             \
    "setsid sh -c 'trap \"\" TERM; echo $$ >new; mv new pid; exec sleep 100' >/dev/null 2>&1 & " \
    "until [ -e pid ]; do sleep 0.01; done; echo worker $(cat pid); "

static pid_t pid_after(fx_process *consumer, const char *word)
{
    return (pid_t)strtol(fx_await(consumer, word) + strlen(word), NULL, 10);
}

static const char *queue_with_a_job(void)
{
    const char *queue = fx_queue();

    fx_put(queue, "1");
    return queue;
}

RMCTL_TEST_ONCE(all_that_a_command_started_ends_when_consume_is_killed)
{
    const char *script = START_WORKER "wait";
    fx_process *consumer = fx_start_rmctl("consume", queue_with_a_job(), "--", "sh", "-c", script);
    pid_t worker = pid_after(consumer, "worker ");

    fx_kill(consumer);
    RM_WAIT_UNTIL(is_gone(worker));
}

RMCTL_TEST_ONCE(nothing_of_a_failed_command_runs_beside_its_retry)
{
    const char *script =
        "if [ -e pid ]; then kill -0 $(cat pid) && echo retry beside it || echo retry alone; "
        "else " START_WORKER "exit 1; fi";
    fx_process *consumer =
        fx_start_rmctl("consume", queue_with_a_job(), "--backoff", "1ms", "--", "sh", "-c", script);

    RM_EXPECT_TEXT(fx_await(consumer, "retry"), "retry alone\n");
    stop_consumer(consumer);
}

RMCTL_TEST_ONCE(what_a_successful_command_leaves_runs_until_consume_stops)
{
    const char *queue = queue_with_a_job(), *script = START_WORKER;
    fx_process *consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c", script);
    pid_t worker = pid_after(consumer, "worker ");

    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    RM_EXPECT(!is_gone(worker));
    stop_consumer(consumer);
    RM_EXPECT(is_gone(worker));
}

/* The shell leaves it a child that it did not start. */
RM_CHILD(consume_as_the_reaper_of_orphans)
{
    RM_EXPECT_INT(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    execlp("sh", "sh", "-c", "sleep 0.2 & exec \"$0\" consume \"$1\" -- sh -c 'sleep 0.05 &'",
           fx_build_path("rmctl"), argument, (char *)NULL);
    RM_ABORT("cannot run sh");
}

RMCTL_TEST_ONCE(consume_leaves_no_zombie)
{
    const char *queue = fx_queue();

    FEED(numbered_lines(1, 10), "send", queue, "--lines");
    fx_process *consumer = fx_spawn(consume_as_the_reaper_of_orphans, "%s", queue);
    const char *pid = fx_format("%d", (int)fx_pid(consumer));

    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    RM_WAIT_UNTIL(strcmp(SHELL("cat /proc/$1/task/*/children && echo none", pid).out, "none\n") == 0);
    stop_consumer(consumer);
}

RMCTL_TEST_ONCE(a_stop_that_signals_every_process_uses_up_no_delivery)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1};

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        const char *queue = fx_unique("q");

        (void)signal(numbers[i], SIG_DFL);
        RUN("queue", "create", queue, "--max-deliveries", "1");
        fx_put(queue, "1");
        fx_process *consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c",
                                              "ulimit -c 0; echo command $$; exec sleep 100");
        pid_t command = pid_after(consumer, "command ");

        /* The worst order: rmctl hears last. */
        kill(command, numbers[i]);
        RM_WAIT_UNTIL(is_gone(command));
        fx_signal(consumer, numbers[i]);
        RM_EXPECT_INT(fx_wait(consumer), 0);
        expect_undelivered(queue, 1, 1);
    }
}

RMCTL_TEST_ONCE(a_command_that_fails_as_it_is_stopped_uses_up_no_delivery)
{
    const char *queue = queue_with_a_job();
    fx_process *consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c",
                                          "trap 'exit 1' TERM; echo command $$; sleep 100 & wait");
    pid_t command = pid_after(consumer, "command ");

    fx_signal(consumer, SIGTERM);
    fx_await(consumer, "waiting for the running commands");
    kill(command, SIGTERM);
    RM_EXPECT_INT(fx_wait(consumer), 0);
    expect_undelivered(queue, 1, 1);
}

RMCTL_TEST(a_stop_that_ends_in_a_kill_uses_up_no_delivery)
{
    const char *queue = queue_with_a_job();
    fx_process *consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c", "echo began; sleep 100");

    fx_await(consumer, "began");
    fx_signal(consumer, SIGTERM);
    fx_await(consumer, "waiting for the running commands");
    fx_kill(consumer);
    consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c", "echo delivery $RM_DELIVERY_COUNT");
    RM_EXPECT_TEXT(fx_await(consumer, "delivery"), "delivery 1\n");
    stop_consumer(consumer);
}

RMCTL_TEST_ONCE(a_command_that_is_signalled_alone_has_failed)
{
    const char *queue = fx_unique("q");

    RUN("queue", "create", queue, "--max-deliveries", "1");
    fx_put(queue, "1");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c", "kill $$");

    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    RM_EXPECT_CONTAINS(RUN("dead", "list", queue), "ended by signal 15");
    stop_consumer(consumer);
}

RMCTL_TEST_ONCE(a_command_can_stop_or_kill_consume_through_its_parent)
{
    const char *queue = queue_with_a_job();

    RUN("consume", queue, "--", "sh", "-c", "kill $PPID");
    RM_EXPECT_INT(fx_depth(queue), 0);
    fx_put(queue, "2");
    REFUSED(128 + SIGKILL, "", "consume", queue, "--", "sh", "-c", "kill -9 $PPID");
}

RMCTL_TEST_ONCE(a_stop_timeout_or_a_second_interrupt_ends_the_commands_uncounted)
{
    const char *queue = queue_with_a_job(), *script = "echo began; sleep 100";
    fx_process *consumer =
        fx_start_rmctl("consume", queue, "--stop-timeout", "50ms", "--", "sh", "-c", script);

    fx_await(consumer, "began");
    stop_consumer(consumer);

    (void)signal(SIGINT, SIG_DFL);
    consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c", script);
    fx_await(consumer, "began");
    fx_signal(consumer, SIGINT);
    fx_await(consumer, "waiting for the running commands");
    fx_signal(consumer, SIGINT);
    RM_EXPECT_INT(fx_wait(consumer), 0);
    expect_undelivered(queue, 1, 1);
}
