/* A backlog fills a real disk: a small tmpfs that only the test's own processes see. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "own.h"

static bool write_text(const char *path, const char *text)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    bool written = descriptor >= 0 && write(descriptor, text, strlen(text)) >= 0;
    if (descriptor >= 0)
        close(descriptor);
    return written;
}

static bool have_own_mounts(void)
{
    const char *users = fx_format("0 %d 1", geteuid()), *groups = fx_format("0 %d 1", getegid());
    return unshare(CLONE_NEWNS) == 0 ||
           (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_text("/proc/self/setgroups", "deny") &&
            write_text("/proc/self/uid_map", users) && write_text("/proc/self/gid_map", groups));
}

static void make_disk(void)
{
    RM_ONLY_IF(have_own_mounts() && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    RM_EXPECT_INT(mkdir("disk", 0700), 0);
    RM_ONLY_IF(mount("disk", "disk", "tmpfs", 0, "size=8m") == 0);
    setenv("RM_URL", "sqlite:disk/rm.db", 1);
}

static const char *text_of_size(size_t size)
{
    return memset(fx_alloc(size + 1), 'x', size);
}

/* With ever smaller commits, as senders that keep trying do. Returns how many messages were taken. */
static int send_until_full(const char *queue)
{
    rm_connection *connection = NULL;
    rm_session *session = NULL;
    rm_sender *sender = NULL;
    rm_message *message = new_text(text_of_size(1000));
    int sent = 0;
    RM_EXPECT_OK(rm_connection_open(NULL, &connection));
    RM_EXPECT_OK(rm_session_open(connection, RM_TRANSACTED, &session));
    RM_EXPECT_OK(rm_sender_open(session, queue, &sender));
    for (int batch = 256; batch > 0;) {
        for (int i = 0; i < batch; i++)
            RM_EXPECT_OK(rm_sender_send(sender, message));
        rm_status status = rm_session_commit(session);
        if (status != RM_OK)
            RM_EXPECT_ERROR(status, RM_DISK_FULL, "full");
        sent += status == RM_OK ? batch : 0;
        batch /= status == RM_OK ? 1 : 2;
    }
    rm_sender_free(sender);
    rm_session_free(session);
    rm_connection_free(connection);
    RM_EXPECT(sent > 1000);
    return sent;
}

/* As another program on the same disk does. */
static void take_what_is_left(void)
{
    int descriptor = open("disk/other", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    const char *block = text_of_size(4096);
    RM_EXPECT(descriptor >= 0);
    while (write(descriptor, block, 4096) > 0)
        continue;
    close(descriptor);
}

static void expect_sends_to_work(const char *queue)
{
    expect_success(fx_rmctl(NULL, "send", queue, text_of_size(1000)));
}

RM_UNIT_TEST(a_purge_makes_room_on_a_full_disk)
{
    make_disk();
    expect_success(fx_rmctl(NULL, "queue", "create", "q"));
    send_until_full("q");
    take_what_is_left();
    expect_success(fx_rmctl(NULL, "queue", "purge", "q", "--yes"));
    expect_depth_elsewhere("q", 0);
    expect_sends_to_work("q");
}

RM_UNIT_TEST(deleting_a_queue_makes_room_on_a_full_disk)
{
    make_disk();
    expect_success(fx_rmctl(NULL, "queue", "create", "q", "--grouped"));
    expect_success(fx_rmctl(NULL, "queue", "create", "other"));
    send_until_full("q");
    take_what_is_left();
    expect_success(fx_rmctl(NULL, "queue", "delete", "q", "--yes"));
    expect_sends_to_work("other");
}

static void expect_to_drain(int count)
{
    rm_session *session = session_on(fx_connect(NULL), RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, "q");
    for (int i = 1; i <= count; i++) {
        fx_receive(receiver);
        if (i % 20 == 0 || i == count)
            RM_EXPECT_OK(rm_session_commit(session));
    }
    expect_depth_elsewhere("q", 0);
    expect_sends_to_work("q");
}

RM_UNIT_TEST(receiving_makes_room_on_a_full_disk)
{
    make_disk();
    expect_success(fx_rmctl(NULL, "queue", "create", "q"));
    int sent = send_until_full("q");
    take_what_is_left();
    expect_to_drain(sent);
}

RM_UNIT_TEST(receiving_makes_room_on_a_full_disk_with_a_rollback_journal)
{
    make_disk();
    expect_success(fx_run(NULL, FX_ARGV("sqlite3", "disk/rm.db", "CREATE TABLE own (x)")));
    expect_success(fx_rmctl(NULL, "queue", "create", "q"));
    int sent = send_until_full("q");
    take_what_is_left();
    expect_to_drain(sent);
}

RM_UNIT_TEST(receiving_makes_room_on_a_disk_that_sends_by_sql_have_filled)
{
    make_disk();
    expect_success(fx_rmctl(NULL, "queue", "create", "q", "--shared"));
    const char *statement = sql_send("q", "zeroblob(100000)");
    int sent = 0;
    while (fx_run(NULL, FX_ARGV("sqlite3", "disk/rm.db", statement)).status == 0)
        RM_EXPECT(++sent < 100);
    take_what_is_left();
    expect_to_drain(sent);
}

RM_UNIT_TEST(doctor_reports_a_full_disk_until_room_is_made)
{
    make_disk();
    expect_success(fx_rmctl(NULL, "queue", "create", "q"));
    expect_success(fx_rmctl(NULL, "doctor"));
    send_until_full("q");
    fx_result found = fx_rmctl(NULL, "doctor");
    RM_EXPECT(found.status != 0);
    RM_EXPECT_CONTAINS(found.out, "disk is full");
    expect_success(fx_rmctl(NULL, "queue", "purge", "q", "--yes"));
    expect_success(fx_rmctl(NULL, "doctor"));
}
