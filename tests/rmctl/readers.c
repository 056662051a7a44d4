/* receive, when another program reads its output. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "rmctl/tools.h"

typedef struct reading {
    const char *queue;
    fx_process *receiver;
    int from;
} reading;

static const struct sockaddr_un address = {AF_UNIX, "socket"};

RM_CHILD(receive_into_the_fifo_or_the_socket)
{
    int to = open("fifo", O_WRONLY | O_CLOEXEC);

    if (to < 0) {
        to = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        RM_EXPECT(to >= 0 && connect(to, (const struct sockaddr *)&address, sizeof address) == 0);
    }
    RM_EXPECT_INT(dup2(to, STDOUT_FILENO), STDOUT_FILENO);
    execl(fx_build_path("rmctl"), "rmctl", "receive", argument, "--all", (char *)NULL);
    RM_ABORT("cannot run rmctl");
}

/* The numbers 1 to @p count are in the queue, and some have been written. */
static reading start_reading(bool by_socket, int count)
{
    reading started = {.queue = fx_queue()};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), waiting = 0;

    FEED(numbered_lines(1, count), "send", started.queue, "--lines");
    RM_EXPECT(listener >= 0 && bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, 1) == 0);
    RM_EXPECT(by_socket || mkfifo("fifo", 0600) == 0);
    started.receiver = fx_spawn(receive_into_the_fifo_or_the_socket, "%s", started.queue);
    started.from =
        by_socket ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : open("fifo", O_RDONLY | O_CLOEXEC);
    RM_EXPECT(started.from >= 0);
    close(listener);
    RM_WAIT_UNTIL(ioctl(started.from, FIONREAD, &waiting) == 0 && waiting > 0);
    return started;
}

static void expect_to_read(const reading *work, const char *text)
{
    char *got = fx_alloc(strlen(text) + 1);

    for (size_t i = 0; i < strlen(text); i++)
        RM_EXPECT_INT(read(work->from, got + i, 1), 1);
    RM_EXPECT_TEXT(got, text);
}

static void expect_end_of_output(const reading *work)
{
    char more;

    RM_EXPECT_INT(read(work->from, &more, 1), 0);
}

RMCTL_TEST_ONCE(what_an_idle_reader_has_not_read_stays_in_the_queue)
{
    reading work = start_reading(false, 20);

    fx_await(work.receiver, "waiting for the output to be read");
    close(work.from);
    RM_EXPECT_INT(fx_wait(work.receiver), 1);
    expect_undelivered(work.queue, 1, 20);
}

RMCTL_TEST_ONCE(a_stopped_receive_takes_the_unread_messages_out_of_the_pipe)
{
    reading work = start_reading(false, 20);

    expect_to_read(&work, "1\n2\n3\n");
    fx_signal(work.receiver, SIGTERM);
    RM_EXPECT_INT(fx_wait(work.receiver), 1);
    expect_end_of_output(&work);
    expect_undelivered(work.queue, 4, 20);
}

RMCTL_TEST_ONCE(a_stopped_receive_does_not_cut_the_message_that_is_being_read)
{
    reading work = start_reading(false, 20);

    expect_to_read(&work, fx_format("%s1", numbered_lines(1, 11)));
    fx_signal(work.receiver, SIGTERM);
    RM_EXPECT_INT(fx_wait(work.receiver), 1);
    expect_to_read(&work, "2\n");
    expect_end_of_output(&work);
    expect_undelivered(work.queue, 12, 20);
}

RMCTL_TEST_ONCE(what_the_reader_of_a_socket_leaves_stays_in_the_queue)
{
    reading work = start_reading(true, 20);
    int waiting = 0;

    expect_to_read(&work, "1\n2\n3\n");
    RM_WAIT_UNTIL(ioctl(work.from, FIONREAD, &waiting) == 0 && waiting > 0);
    close(work.from);
    RM_EXPECT_INT(fx_wait(work.receiver), 1);
    expect_undelivered(work.queue, 4, 20);
}

RMCTL_TEST_ONCE(a_socket_that_is_read_to_its_end_takes_all)
{
    reading work = start_reading(true, 300);

    expect_to_read(&work, numbered_lines(1, 300));
    close(work.from);
    RM_EXPECT_INT(fx_wait(work.receiver), 0);
    RM_EXPECT_INT(fx_depth(work.queue), 0);
}

RMCTL_TEST_ONCE(what_a_slow_reader_has_read_is_acknowledged_as_it_goes)
{
    reading work = start_reading(false, 1000);

    for (int number = 1; number <= 40; number++) {
        expect_to_read(&work, fx_format("%d\n", number));
        test_sleep_ms(20);
    }
    /* Five messages are a tenth of a second's worth. */
    RM_WAIT_UNTIL(fx_depth(work.queue) <= 1000 - 35);
}
