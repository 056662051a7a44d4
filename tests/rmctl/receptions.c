/* consume. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rmctl/tools.h"

static json_t *await_dead_letter(const char *queue)
{
    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    json_t *dead = parse_lines(RUN("dead", "list", queue, "--json"));
    RM_EXPECT_INT(json_array_size(dead), 1);
    return dead;
}

RMCTL_TEST(a_command_gets_the_body_and_the_headers_and_no_database_socket)
{
    const char *queue = fx_queue();
    const char *hostile = "$(touch owned); `touch owned`";

    setenv("RM_PROPERTY_stale", "inherited", 1);
    RUN("send", queue, hostile, "--correlation-id", hostile, "--property", "total:int=5");
    const char *script =
        "cat; echo "
        "\"|$RM_CORRELATION_ID|$RM_PROPERTY_total|$RM_PROPERTY_stale|$RM_DELIVERY_COUNT|$RM_QUEUE|$0\";"
        "for n in {3..99}; do [ ! -e /proc/$$/fd/$n ] || echo leaked $n; done; echo end";
    fx_process *consumer = fx_start_rmctl("consume", queue, "--", "bash", "-c", script, "* $HOME");
    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    stop_consumer(consumer);
    RM_EXPECT_TEXT(fx_output(consumer), fx_format("%s|%s|5||1|%s|* $HOME\nend\n", hostile, hostile, queue));
    RM_EXPECT(access("owned", F_OK) != 0);
}

RMCTL_TEST(a_failing_command_is_retried_and_then_its_message_is_dead)
{
    const char *queue = fx_unique("q");

    RUN("queue", "create", queue, "--max-deliveries", "3");
    fx_put(queue, "x");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--backoff", "1ms", "--", "sh", "-c",
                                          "echo $RM_DELIVERY_COUNT; echo gateway down >&2; exit 7");
    json_t *dead = await_dead_letter(queue);
    stop_consumer(consumer);
    RM_EXPECT_TEXT(fx_output(consumer), "1\n2\n3\n");
    RM_EXPECT_TEXT(text_field(dead, 0, "deadReason"), "failed");
    RM_EXPECT_TEXT(text_field(dead, 0, "lastError"), "sh exited with status 7: gateway down");
    RM_EXPECT_INT(number_field(dead, 0, "deadCount"), 3);
}

RMCTL_TEST_ONCE(status_75_postpones_without_counting)
{
    const char *queue = fx_queue();

    fx_put(queue, "x");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--", "sh", "-c", "echo ran; exit 75");
    fx_await(consumer, "ran");
    stop_consumer(consumer);
    json_t *listed = parse_lines(RUN("message", "list", queue, "--json"));
    RM_EXPECT_TEXT(text_field(listed, 0, "state"), "delayed");
    RM_EXPECT_INT(number_field(listed, 0, "deliveries"), 0);
}

RMCTL_TEST_ONCE(a_timeout_ends_the_command_and_its_children)
{
    const char *queue = fx_queue();

    fx_put(queue, "x");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--once", "--timeout", "1s", "--", "sh", "-c",
                                          "(trap '' TERM; exec sleep 100) & echo $!; wait");
    RM_EXPECT_CONTAINS(text_field(await_dead_letter(queue), 0, "lastError"), "timed out after 1s");
    RM_WAIT_UNTIL(is_gone(strtol(fx_output(consumer), NULL, 10)));
    stop_consumer(consumer);
}

RMCTL_TEST(interrupted_work_under_once_is_dead_until_it_is_retried)
{
    const char *queue = fx_queue();

    FEED("first\nsecond\n", "send", queue, "--lines");
    fx_process *doomed =
        fx_start_rmctl("consume", queue, "--once", "--", "sh", "-c", "echo $$ runs; exec sleep 100");
    fx_await(doomed, "runs");
    fx_kill(doomed);
    RM_WAIT_UNTIL(is_gone(strtol(fx_output(doomed), NULL, 10)));

    fx_process *successor = fx_start_rmctl("consume", queue, "--once", "--", "cat");
    json_t *dead = await_dead_letter(queue);
    RM_EXPECT_TEXT(text_field(dead, 0, "deadReason"), "interrupted");
    RM_EXPECT_TEXT(fx_output(successor), "second");
    RUN("dead", "retry", queue);
    fx_await(successor, "secondfirst");
    stop_consumer(successor);
}

RMCTL_TEST(output_goes_to_the_next_step_and_back_to_the_requester)
{
    const char *first = fx_queue();
    const char *second = fx_queue();
    const char *answers = fx_queue();
    fx_process *upper = fx_start_rmctl("consume", first, "--then", second, "--", "tr", "a-z", "A-Z");
    fx_process *signer =
        fx_start_rmctl("consume", second, "--reply", "--", "sh", "-c", "cat; printf $RM_PROPERTY_n");
    json_t *sent =
        parse_lines(RUN("send", first, "hello", "--reply-to", answers, "--property", "n=7", "--json"));
    json_t *reply = parse_lines(RUN("receive", answers, "--wait", "40", "--json"));

    RM_EXPECT_TEXT(text_field(reply, 0, "text"), "HELLO7");
    RM_EXPECT_TEXT(text_field(reply, 0, "correlationId"), text_field(sent, 0, "id"));
    RM_EXPECT_INT(fx_depth(first) + fx_depth(second), 0);

    RUN("send", second, "orphan", "--reply-to", "nowhere");
    RM_EXPECT_CONTAINS(text_field(await_dead_letter(second), 0, "lastError"), "nowhere");
    stop_consumer(upper);
    stop_consumer(signer);
}

RMCTL_TEST(a_finished_command_is_not_run_again_because_the_next_queue_is_paused_or_full)
{
    const char *queue = fx_queue(), *next = fx_unique("q");

    RUN("queue", "create", next, "--max-depth", "2");
    FEED(numbered_lines(1, 6), "send", queue, "--lines");
    fx_process *consumer =
        fx_start_rmctl("consume", queue, "--once", "--then", next, "--", "sh", "-c",
                       "echo began >&2; until [ -e go ]; do sleep 0.01; done; cat; echo ended >&2");

    fx_await(consumer, "began");
    RUN("queue", "pause", next, "--send");
    fx_write_file("go", "");
    fx_await(consumer, "ended");
    REFUSED(3, "", "receive", next, "--wait", "300ms");
    RUN("queue", "resume", next);
    for (int number = 1; number <= 6; number++) {
        RM_WAIT_UNTIL(fx_depth(next) == (number < 6 ? 2 : 1));
        RM_EXPECT_TEXT(RUN("receive", next), fx_format("%d\n", number));
    }
    stop_consumer(consumer);
}

RMCTL_TEST_ONCE(output_that_can_never_be_sent_is_not_made_again)
{
    const char *queue = fx_queue(), *next = fx_unique("q");

    RUN("queue", "create", next, "--max-message-size", "3");
    fx_put(queue, "too long");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--backoff", "1ms", "--then", next, "--", "cat");

    RM_EXPECT_INT(number_field(await_dead_letter(queue), 0, "deadCount"), 1);
    stop_consumer(consumer);
}

RMCTL_TEST(a_reply_whose_requestor_has_gone_is_dropped_and_the_work_is_done_once)
{
    const char *queue = fx_queue(), *replies;
    rm_connection *requestor = fx_connect(fx_url());

    RM_EXPECT_OK(rm_queue_create_temporary(requestor, &replies));
    FEED("during\nbefore\n", "send", queue, "--lines", "--reply-to", replies);
    fx_process *consumer = fx_start_rmctl("consume", queue, "--reply", "--", "sh", "-c",
                                          "cat >&2; until [ -e go ]; do sleep 0.01; done");

    fx_await(consumer, "during");
    RM_EXPECT_OK(rm_connection_close(requestor));
    fx_write_file("go", "");
    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    stop_consumer(consumer);
    RM_EXPECT_CONTAINS(fx_errors(consumer), "duringbefore");
    RM_EXPECT_TEXT(RUN("dead", "list", queue, "--json"), "");
}

RMCTL_TEST_ONCE(the_envelope_holds_every_header_and_property_as_text)
{
    const char *queue = fx_queue();
    const char *out = fx_queue();
    fx_process *consumer = fx_start_rmctl("consume", queue, "--envelope", "xml", "--then", out, "--", "cat");

    RUN("send", queue, "<a>&\r注", "--type", "]]>", "--property", "empty=", "--property", "n:double=1.5",
        "--property", "bell=\a");
    const char *xml = RUN("receive", out, "--wait", "40");
    RM_EXPECT_CONTAINS(xml, fx_format("<JMSDestination>%s</JMSDestination><JMSCorrelationID/>", queue));
    RM_EXPECT_CONTAINS(xml, "<JMSType>]]&gt;</JMSType>");
    RM_EXPECT_CONTAINS(xml, "<property name=\"empty\" type=\"string\"/>");
    RM_EXPECT_CONTAINS(xml, "<property name=\"n\" type=\"double\">1.5</property>");
    RM_EXPECT_CONTAINS(xml, "encoding=\"base64\">Bw==</property>");
    RM_EXPECT_CONTAINS(xml, "<body type=\"text\">&lt;a&gt;&amp;&#13;注</body></message>");
    RUN("send", queue, "--file", fx_write_bytes("bytes", "\0\xff", 2));
    RM_EXPECT_CONTAINS(RUN("receive", out, "--wait", "40"),
                       "<body type=\"bytes\" encoding=\"base64\">AP8=</body>");
    stop_consumer(consumer);
}

RMCTL_TEST(sigterm_lets_running_commands_finish_and_starts_no_more)
{
    const char *queue = fx_queue();

    FEED(numbered_lines(1, 5), "send", queue, "--lines");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--concurrency", "2", "--", "sh", "-c",
                                          "echo began; until [ -e go ]; do sleep 0.02; done; echo ended");
    fx_await(consumer, "began\nbegan\n");
    fx_signal(consumer, SIGTERM);
    fx_await(consumer, "waiting for the running commands");
    fx_write_file("go", "");
    RM_EXPECT_INT(fx_wait(consumer), 0);
    RM_EXPECT_TEXT(fx_output(consumer), "began\nbegan\nended\nended\n");
    RM_EXPECT_INT(fx_depth(queue), 3);
    RM_EXPECT_LACKS(RUN("browse", queue, "--json"), "\"redelivered\":true");
}

RMCTL_TEST_ONCE(a_command_that_cannot_run_costs_no_message_a_delivery)
{
    const char *queue = fx_queue();

    fx_put(queue, "x");
    REFUSED(1, "no shell reads the command", "consume", queue, "--", "cat | wc");
    REFUSED(1, "nowhere", "consume", queue, "--then", "nowhere", "--", "cat");
    RM_EXPECT(chmod(fx_write_file("script", "touch ran\n"), 0700) == 0);
    REFUSED(1, "#!/bin/sh", "consume", queue, "--once", "--", "./script");
    RM_EXPECT(access("ran", F_OK) != 0);
    RM_EXPECT_INT(number_field(parse_lines(RUN("message", "list", queue, "--json")), 0, "deliveries"), 0);
}

RMCTL_TEST_ONCE(endless_output_is_refused_at_the_limit)
{
    const char *queue = fx_queue();

    fx_put(queue, "x");
    fx_process *consumer = fx_start_rmctl("consume", queue, "--then", fx_queue(), "--", "cat", "/dev/zero");
    RM_EXPECT_CONTAINS(text_field(await_dead_letter(queue), 0, "lastError"), "more than a message can hold");
    stop_consumer(consumer);
}
