/* The fault run, and proof that its checker can fail. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "torture/torture.h"

/* Short enough for a freeze to count as a death, and for an outage to leave a commit in doubt. */
#define IMPATIENT \
    "silence_timeout=2s&reconnect_timeout=1s&lock_timeout=3s&reply_timeout=5s&connect_timeout=3s"
#define AIM_MS 600
/* Faults pause once a place has been idle for this long, since they might be the cause. */
#define PAUSE_AFTER_MS 12000

static uint64_t chance;
static progress seen;
static episode current;

static void pass_time(world *all, int64_t duration_ms)
{
    int64_t end = test_now_ms() + duration_ms;
    do {
        test_sleep_ms(10);
        for (client *one = all->clients; one < all->clients + CLIENTS; one++) {
            if (one->frozen_until != 0 && one->frozen_until <= test_now_ms()) {
                one->frozen_until = 0;
                fx_signal(one->process, SIGCONT);
            }
            client_expect_alive(all, one);
        }
        progress_look(&seen, all);
        episode_step(&current, all, &seen, &chance);
    } while (test_now_ms() < end);
}

static const char *idle_places(int64_t since)
{
    return progress_lacking(&seen, since, INT64_MAX, current.name != NULL ? current.excused : "");
}

static bool looks_stalled(void)
{
    int64_t long_ago = test_now_ms() - PAUSE_AFTER_MS;
    return idle_places(long_ago)[0] != '\0' ||
           (current.name != NULL && current.began_at < long_ago - PAUSE_AFTER_MS);
}

static bool has_episode(void)
{
    return current.name != NULL;
}

/* Lets time pass without a new fault. Returns the places that stay idle nonetheless, or "". */
static const char *rest_while(world *all, bool (*condition)(void))
{
    int64_t stall_ms = setting("STALL_MS", TEST_PATIENCE_MS), began = test_now_ms();
    for (const char *noted = "", *idle; condition(); noted = idle, pass_time(all, 50)) {
        if (strcmp(idle = idle_places(test_now_ms() - PAUSE_AFTER_MS), noted) != 0)
            history_add("note %" PRId64 " ms: idle:%s", test_now_ms(), idle);
        if (idle[0] != '\0')
            episode_excuse_gap_lock(&current, all);
        int64_t long_ago = test_now_ms() - stall_ms;
        if (began < long_ago && idle_places(long_ago)[0] != '\0')
            return idle_places(long_ago);
        if (began < long_ago - 2 * stall_ms)
            return " the episode itself";
        test_allow_seconds(180);
    }
    return "";
}

static void expect_no_stall(world *all, bool (*condition)(void))
{
    const char *stalled = rest_while(all, condition);
    if (stalled[0] == '\0')
        return;
    if (current.holder != NULL)
        printf("The holder said:\n%s", fx_output(current.holder));
    world_describe(all);
    fflush(stdout);
    RM_ABORT("stalled beside %s:%s", current.name != NULL ? current.name : "no episode", stalled);
}

/* Each fault returns whether it happened. An episode counts itself, once it has. */

static bool kill_client(world *all)
{
    client *one = &all->clients[draw(&chance, CLIENTS)];
    fx_kill(one->process);
    client_start(all, one);
    return true;
}

static bool freeze_client(world *all)
{
    client *one = &all->clients[draw(&chance, CLIENTS)];
    int64_t duration_ms = draw(&chance, 4000);
    if (one->frozen_until != 0)
        return false;
    fx_signal(one->process, SIGSTOP);
    one->frozen_until = test_now_ms() + duration_ms;
    return true;
}

/* SQLite's server is its clients. */
static bool crash_database(world *all)
{
    /* A dump and its witness must last. */
    if (current.is_dump)
        return false;
    if (fx_database()->server) {
        fx_server_crash();
        fx_server_restart();
        all->admin = fx_odbc_connect(all->sites[HOME].store->admin_odbc);
        return true;
    }
    for (int i = 0; i < CLIENTS; i++)
        fx_signal(all->clients[i].process, SIGKILL);
    for (int i = 0; i < CLIENTS; i++) {
        fx_wait(all->clients[i].process);
        client_start(all, &all->clients[i]);
    }
    return true;
}

static fx_proxy *database_proxy(world *all)
{
    return all->sites[draw(&chance, 4) == 0 ? AWAY : HOME].database_proxy;
}

static bool lose(world *all, fx_proxy *proxy, const char *marker, fx_proxy_loss loss, fx_proxy_state then)
{
    fx_proxy_arm_on(proxy, marker, (int)draw(&chance, marker != NULL ? 2 : 20), loss, then);
    for (int64_t end = test_now_ms() + AIM_MS; !fx_proxy_has_fired(proxy) && test_now_ms() < end;)
        pass_time(all, 0);
    bool fired = fx_proxy_disarm(proxy);
    int64_t outage_ms = draw(&chance, 2500);
    if (fired && then != FX_PROXY_OPEN)
        pass_time(all, outage_ms);
    fx_proxy_set(proxy, FX_PROXY_OPEN);
    return fired;
}

static bool cut_connections(world *all)
{
    fx_proxy_cut(database_proxy(all));
    return true;
}

static bool lose_request(world *all)
{
    return lose(all, database_proxy(all), NULL, FX_LOSE_REQUEST, FX_PROXY_OPEN);
}

static bool lose_reply(world *all)
{
    return lose(all, database_proxy(all), NULL, FX_LOSE_REPLY, FX_PROXY_OPEN);
}

static bool lose_commit_reply(world *all)
{
    return lose(all, database_proxy(all), "COMMIT", FX_LOSE_REPLY, FX_PROXY_OPEN);
}

static bool lose_commit_reply_and_stay_away(world *all)
{
    fx_proxy_state then = draw(&chance, 2) == 0 ? FX_PROXY_DOWN : FX_PROXY_SILENT;
    return lose(all, database_proxy(all), "COMMIT", FX_LOSE_REPLY, then);
}

static bool break_transfer(world *all)
{
    fx_proxy_loss loss = draw(&chance, 3) == 0 ? FX_LOSE_REQUEST : FX_LOSE_REPLY;
    return lose(all, all->sites[draw(&chance, SITES)].daemon_proxy, "POST", loss, FX_PROXY_OPEN);
}

static bool hold_transaction(world *all)
{
    static int holds;
    episode_hold(&current, all, holds++);
    return false;
}

static bool take_dump(world *all)
{
    static int dumps;
    episode_dump(&current, all, dumps++ % 2 == 0);
    return false;
}

static bool cap_connections(world *all)
{
    episode_cap(&current, all, &chance);
    return false;
}

static struct fault {
    const char *name;
    bool (*strike)(world *all);
    int weight;
    bool needs_server, is_episode;
    int count;
} faults[] = {
    {"transactions held open", hold_transaction, 60, false, true, 0},
    {"clients killed", kill_client, 30, false, false, 0},
    {"clients frozen", freeze_client, 8, false, false, 0},
    {"transfers broken", break_transfer, 6, false, false, 0},
    {"cuts of every connection", cut_connections, 4, true, false, 0},
    {"dumps", take_dump, 6, false, true, 0},
    {"requests lost", lose_request, 8, true, false, 0},
    {"replies lost", lose_reply, 18, true, false, 0},
    {"commit replies lost", lose_commit_reply, 18, true, false, 0},
    {"caps on connections", cap_connections, 10, true, true, 0},
    {"commit replies lost before an outage", lose_commit_reply_and_stay_away, 2, true, false, 0},
    {"database crashes", crash_database, 1, false, false, 0},
};

enum { KINDS = sizeof faults / sizeof *faults, HEAVIEST = 60 };

static bool applies(const struct fault *kind)
{
    return fx_database()->server || !kind->needs_server;
}

static struct fault *choose(void)
{
    for (;;) {
        struct fault *kind = &faults[draw(&chance, KINDS)];
        if (applies(kind) && !(kind->is_episode && has_episode()) && draw(&chance, HEAVIEST) < kind->weight)
            return kind;
    }
}

static int faults_done(void)
{
    int done = 0;
    for (int i = 0; i < KINDS; i++)
        done += faults[i].count;
    return done;
}

static void strike(world *all, struct fault *kind)
{
    test_allow_seconds(180);
    expect_no_stall(all, kind->is_episode ? has_episode : looks_stalled);
    bool happened = kind->strike(all);
    if (kind->is_episode)
        current.count = &kind->count;
    if (happened)
        history_add("note %" PRId64 " ms: %s", test_now_ms(), kind->name);
    kind->count += happened;
    pass_time(all, draw(&chance, 2 * setting("GAP_MS", 400) + 1));
}

static bool lacks_traffic(void)
{
    return progress_lacking(&seen, 1, INT64_MAX, "")[0] != '\0';
}

static void print_verbs(void)
{
    const char *count =
        "$2 == \"operator\" { verbs++ } END { printf \"%6d verbs of an operator's besides\\n\", verbs }";
    printf("%s", fx_run(NULL, FX_ARGV("awk", count, history_path())).out);
}

RM_TEST(faults_lose_duplicate_invent_reorder_and_stall_nothing)
{
    RM_ONLY_IF(fx_database()->durable);
    int64_t wanted = setting("FAULTS", KINDS), began = test_now_ms();
    chance = chance_of(0);
    world *all = world_start(IMPATIENT);
    expect_no_stall(all, lacks_traffic);
    /* Each kind comes once first, and a transaction at each isolation level, so that a short run has them
     * all. */
    for (int i = 1; i < isolation_count(); i++)
        strike(all, &faults[0]);
    for (struct fault *kind = faults; kind < faults + KINDS; kind++) {
        if (kind->strike == crash_database)
            expect_no_stall(all, has_episode);
        if (applies(kind))
            strike(all, kind);
    }
    for (int shown = 0; faults_done() < wanted; strike(all, choose())) {
        if (faults_done() >= shown + 100)
            printf("%d faults after %" PRId64 " s\n", shown += 100, (test_now_ms() - began) / 1000);
        fflush(stdout);
    }
    expect_no_stall(all, has_episode);
    for (int i = 0; i < CLIENTS; i++)
        fx_signal(all->clients[i].process, SIGCONT);
    for (int i = 0; i < KINDS; i++)
        if (faults[i].count > 0)
            printf("%6d %s\n", faults[i].count, faults[i].name);
    print_verbs();
    world_expect_sound(all);
}

static world *start_with(const char *bug)
{
    RM_EXPECT(setenv("TORTURE_PLANT", bug, 1) == 0 && setenv("TORTURE_RATE", "150", 1) == 0);
    world *all = world_start(NULL);
    expect_no_stall(all, lacks_traffic);
    RM_WAIT_UNTIL(strstr(fx_read_file(history_path(), NULL), "\nnote planted\n") != NULL);
    return all;
}

static bool always(void)
{
    return true;
}

RM_UNIT_TEST(the_run_catches_messages_that_never_come)
{
    world *all = start_with("stranded");
    RM_EXPECT(setenv("TORTURE_STALL_MS", "1500", 1) == 0);
    RM_WAIT_UNTIL(strstr(rest_while(all, always), "delayed") != NULL);
    RM_EXPECT_CONTAINS(world_drain(all), " delayed=");
}

static void expect_caught(const char *bug)
{
    world *all = start_with(bug);
    RM_EXPECT_TEXT(world_drain(all), "");
    fx_result verdict = world_judge(all);
    RM_EXPECT_INT(verdict.status, 1);
    for (const char *const *fault = FX_ARGV("lost", "duplicated", "phantom", "reordered"); *fault != NULL;
         fault++)
        test_expect_part(__FILE__, __LINE__, "the verdict", verdict.out, fx_format(" 0 %s", *fault),
                         strcmp(*fault, bug) != 0);
}

RM_UNIT_TEST(the_checker_catches_a_relay_that_drops_messages)
{
    expect_caught("lost");
}

RM_UNIT_TEST(the_checker_catches_a_relay_that_sends_twice)
{
    expect_caught("duplicated");
}

RM_UNIT_TEST(the_checker_catches_a_rollback_that_commits)
{
    expect_caught("phantom");
}

RM_UNIT_TEST(the_checker_catches_a_batch_sent_backwards)
{
    expect_caught("reordered");
}

RM_UNIT_TEST(the_checker_wants_an_unanswered_commit_whole_or_absent)
{
    const char *const *checker = FX_ARGV("awk", "-f", fx_source_path("tests/torture/check.awk"));
    const char *start = "try 1 1 1 a\nyes 1 1\nseen a 1 1\ntry 1 2 2 a,b\n";
    const char *torn = fx_format("%sseen a 1 2\nseen a 1 3\nseen b 1 2\n", start);
    RM_EXPECT_INT(fx_run(start, checker).status, 0);
    RM_EXPECT_INT(fx_run(fx_format("%sseen b 1 3\n", torn), checker).status, 0);
    RM_EXPECT_CONTAINS(fx_run(torn, checker).out, "lost at b: message 3 of stream 1");
    RM_EXPECT_INT(fx_run("", checker).status, 1);
}
