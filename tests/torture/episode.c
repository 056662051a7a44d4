/* Transactions that stay open, dumps, and caps on connections. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "torture/torture.h"

/* A dump outlasts the silence that would count against its witness. */
#define WITNESS_SETTINGS "silence_timeout=3s&lock_timeout=1s"
enum { DUMP_MS = 4000 };
/* A place has shown itself free by a message sent meanwhile, or by still working off a backlog this long. */
enum { BACKLOG_MS = 6000 };

/* Past the proxy, or few would last. */
static const char *direct_argument(world *all, const char *settings)
{
    const fx_store *home = all->sites[HOME].store;
    const char *url = fx_database()->server ? fx_url_with(home->url, "sslmode=disable") : home->url;
    return client_argument(all, home, fx_url_with(url, settings));
}

static void begin(episode *out, const char *name, int64_t least_ms)
{
    *out = (episode){
        .name = name, .began_at = test_now_ms(), .least_ms = least_ms, .excused = "", .slowest = ""};
}

static void start_to_last(episode *current, const char *excused)
{
    current->stage = EPISODE_LASTING;
    current->began_at = test_now_ms();
    current->began_wall_ms = wall_ms();
    current->excused = excused;
    history_add("note %" PRId64 " ms: %s begins, and may hold up:%s", test_now_ms(), current->name, excused);
}

void episode_hold(episode *out, world *all, int turn)
{
    begin(out, "an open transaction", 300);
    RM_EXPECT(setenv("TORTURE_ODBC", all->sites[HOME].store->odbc, 1) == 0);
    out->holder = holder_start(direct_argument(all, all->settings), turn);
}

/* Each writes to a reader that stops after its first 100 KB until its own input ends, which the padding makes
 * a pause inside the dump's transaction or locks. */
static fx_process *start_dump(const fx_store *store, bool locks_tables)
{
    const char *command =
        fx_on("sqlite") ? "sqlite3 -cmd '.timeout 20000' \"$1\" '.dump padding rm_%'"
        : fx_on("postgresql")
            ? "PGPASSWORD=$2 pg_dump -h 127.0.0.1 -p $3 -U rm_admin -n $1 --exclude-table-data $1.ledger rm"
            : "MYSQL_PWD=$2 mariadb-dump --no-defaults -h 127.0.0.1 -P $3 -u rm_admin --routines $4 "
              "--ignore-table-data $1.ledger $1";
    const char *script =
        fx_format("set -o pipefail; exec 3<&0; %s | "
                  "{ head -c 100000 >/dev/null; echo holding; read -r <&3; cat >/dev/null; }",
                  command);
    return fx_start(FX_ARGV(
        "bash", "-c", script, "dump", store->name, store->password != NULL ? store->password : "",
        fx_format("%d", store->server_port), locks_tables ? "--lock-tables" : "--single-transaction"));
}

void episode_dump(episode *out, world *all, bool locks_tables)
{
    begin(out, "a dump", 0);
    out->locks_tables = locks_tables && fx_on("mysql");
    out->least_ms = out->locks_tables ? DUMP_MS : 0;
    out->is_dump = true;
    out->holder = witness_start(direct_argument(all, WITNESS_SETTINGS));
}

static void cap_connections(const world *all, int64_t most)
{
    if (fx_on("postgresql"))
        fx_sql(all->admin, "ALTER ROLE rm_application CONNECTION LIMIT %" PRId64, most > 0 ? most : -1);
    else
        fx_sql(all->admin, "ALTER USER rm_application WITH MAX_USER_CONNECTIONS %" PRId64, most);
}

void episode_cap(episode *out, world *all, uint64_t *chance)
{
    begin(out, "a cap on connections", draw(chance, 2500));
    out->caps_connections = true;
    cap_connections(all, 1 + draw(chance, 30));
    /* Connections that are open stay so. */
    if (draw(chance, 3) != 0)
        fx_proxy_cut(all->sites[HOME].database_proxy);
    start_to_last(out, " everything");
}

/* What it has said after "holding", or NULL. */
static const char *holding(fx_process *process)
{
    const char *said = strstr(fx_output(process), "holding");
    return said == NULL
               ? NULL
               : fx_format("%.*s", (int)strcspn(said + strlen("holding"), "\n"), said + strlen("holding"));
}

static bool has_ended(fx_process *process)
{
    if (process != NULL && !fx_running(process) && fx_wait(process) != 0)
        blame(process);
    return process == NULL || !fx_running(process);
}

static void await_start(episode *current, const world *all)
{
    bool gave_up = has_ended(current->holder);
    const char *excused = holding(current->holder);
    if (excused == NULL && gave_up)
        *current = (episode){0};
    else if (excused != NULL && !current->is_dump)
        start_to_last(current, excused);
    else if (excused != NULL && current->dump == NULL)
        current->dump = start_dump(all->sites[HOME].store, current->locks_tables);
    else if (excused != NULL && (has_ended(current->dump) || holding(current->dump) != NULL))
        start_to_last(current, current->locks_tables ? " everything" : "");
}

static void end(episode *current, const world *all, uint64_t *chance)
{
    current->stage = EPISODE_ENDING;
    if (current->caps_connections) {
        cap_connections(all, 0);
    } else if (current->is_dump) {
        fx_close_input(current->dump);
    } else if (draw(chance, 5) == 0) {
        fx_kill(current->holder);
        current->holder = NULL;
    }
}

/* Above READ COMMITTED, InnoDB widens a lock on a row to the gap beside it when the row's page splits or
 * merges. No statement can avoid that, and a neighbour's insert then waits for the holder. */
void episode_excuse_gap_lock(episode *current, const world *all)
{
    if (!fx_on("mysql") || current->stage != EPISODE_LASTING || current->is_dump || current->holder == NULL)
        return;
    const char *said = fx_output(current->holder);
    if (strstr(said, "at REPEATABLE READ") == NULL && strstr(said, "at SERIALIZABLE") == NULL)
        return;
    /* The server refreshes this table only after 100 ms without a reader. */
    test_sleep_ms(150);
    if (fx_sql_int(all->admin, "SELECT COUNT(*) FROM information_schema.innodb_locks "
                               "WHERE lock_mode LIKE '%%GAP' OR lock_data = 'supremum pseudo-record'") == 0)
        return;
    current->excused = " everything";
    history_add("note %" PRId64 " ms: an insert waits for a gap that InnoDB has locked", test_now_ms());
}

void episode_step(episode *current, world *all, const progress *seen, uint64_t *chance)
{
    if (current->name == NULL)
        return;
    if (current->stage == EPISODE_STARTING) {
        await_start(current, all);
    } else if (current->stage == EPISODE_LASTING) {
        const char *behind =
            progress_lacking(seen, current->began_at + BACKLOG_MS, current->began_wall_ms, current->excused);
        if (behind[0] != '\0')
            current->slowest = behind;
        else if (test_now_ms() >= current->began_at + current->least_ms)
            end(current, all, chance);
    } else if (has_ended(current->dump)) {
        if (current->holder != NULL)
            fx_close_input(current->holder);
        if (!has_ended(current->holder))
            return;
        history_add("note %" PRId64 " ms: %s has ended, having waited longest for:%s", test_now_ms(),
                    current->name, current->slowest);
        ++*current->count;
        *current = (episode){0};
    }
}
