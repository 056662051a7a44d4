/* The same workload under default settings and no faults, for long enough to show anything that grows. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "torture/torture.h"

enum { SAMPLES = 12, QUARTER = SAMPLES / 4, MOST_GROWTH_PERCENT = 5 };

enum gauge { MEMORY_KB, TABLES_KB, ROWS, MEDIAN_MS, P99_MS, GAUGES };

/* What noise and a late clean-up may add. A tail is only shown, since other load on the machine decides it.
 */
static const int64_t slack[P99_MS] = {[MEMORY_KB] = 512, [TABLES_KB] = 1024, [ROWS] = 500, [MEDIAN_MS] = 20};

static int64_t memory_kb(const world *all)
{
    int64_t total = 0;
    for (const client *one = all->clients; one < all->clients + CLIENTS; one++) {
        const char *line =
            strstr(fx_read_file(fx_format("/proc/%d/status", fx_pid(one->process)), NULL), "RssAnon:");
        RM_EXPECT(line != NULL);
        total += strtoll(line + strlen("RssAnon:"), NULL, 10);
    }
    return total;
}

static int64_t table_bytes(SQLHDBC admin, const fx_store *store)
{
    if (fx_on("sqlite"))
        return fx_sql_int(admin, "SELECT sum(pgsize) FROM dbstat WHERE name NOT IN ('ledger', 'padding')");
    if (fx_on("mysql"))
        return fx_sql_int(admin,
                          "SELECT sum(file_size) FROM information_schema.innodb_sys_tablespaces "
                          "WHERE name LIKE '%s/rm%%'",
                          store->name);
    return fx_sql_int(admin,
                      "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "
                      "WHERE relnamespace = '%s'::regnamespace AND relkind = 'r' AND relname LIKE 'rm%%'",
                      store->name);
}

static void measure(const world *all, SQLHDBC admin, int64_t *last_turn, int64_t *out)
{
    const fx_store *home = all->sites[HOME].store;
    out[MEMORY_KB] = memory_kb(all);
    out[TABLES_KB] = table_bytes(admin, home) / 1024;
    for (const char *const *table =
             FX_ARGV("message", "owner", "claim", "receipt", "group", "record", "dedup", "departure");
         *table != NULL; table++)
        out[ROWS] += fx_sql_int(admin, "SELECT count(*) FROM %srm_%s", home->prefix, *table);
    /* The other databases keep each queue's latest notices, which takes long to level off. */
    if (fx_on("postgresql"))
        out[ROWS] += fx_sql_int(admin, "SELECT count(*) FROM %srm_notice", home->prefix);
    const char *window =
        fx_format("%sledger WHERE turn > %" PRId64 " AND place = 'parallel'", home->prefix, *last_turn);
    int64_t count = fx_sql_int(admin, "SELECT count(*) FROM %s", window);
    for (int gauge = MEDIAN_MS; gauge <= P99_MS; gauge++)
        out[gauge] = fx_sql_int(admin, "SELECT age_ms FROM %s ORDER BY age_ms LIMIT 1 OFFSET %" PRId64,
                                window, count * (gauge == MEDIAN_MS ? 50 : 99) / 100);
    *last_turn = fx_sql_int(admin, "SELECT max(turn) FROM %s", window);
}

/* The least of a quarter of the samples, which a burst or a saw-tooth does not move. */
static int64_t floor_of(int64_t samples[SAMPLES][GAUGES], int first, int gauge)
{
    int64_t least = INT64_MAX;
    for (int i = first; i < first + QUARTER; i++)
        least = samples[i][gauge] < least ? samples[i][gauge] : least;
    return least;
}

/* From the third quarter to the last. The first half is for caches to fill. */
static bool grows(int64_t samples[SAMPLES][GAUGES], int gauge)
{
    int64_t before = floor_of(samples, 2 * QUARTER, gauge);
    return floor_of(samples, 3 * QUARTER, gauge) > before + before * MOST_GROWTH_PERCENT / 100 + slack[gauge];
}

RM_UNIT_TEST(the_soak_tells_a_slow_leak_from_a_burst)
{
    int64_t leak[SAMPLES][GAUGES] = {{0}}, burst[SAMPLES][GAUGES] = {{0}};
    for (int64_t i = 0; i < SAMPLES; i++) {
        leak[i][MEMORY_KB] = 60000 + 1500 * i;
        burst[i][MEMORY_KB] = i == SAMPLES - 1 ? 90000 : 60000;
    }
    RM_EXPECT(grows(leak, MEMORY_KB));
    RM_EXPECT(!grows(burst, MEMORY_KB));
}

RM_TEST(a_soak_keeps_memory_tables_and_latency_flat)
{
    int64_t seconds = setting("SOAK_SECONDS", 0), last_turn = 0, samples[SAMPLES][GAUGES] = {{0}};
    RM_ONLY_IF(fx_database()->durable && seconds > 0);
    test_allow_seconds((int)seconds + 180);
    world *all = world_start(NULL);
    int64_t began = test_now_ms();
    printf("| Seconds | Memory of %d processes, KB | Tables, KB | Rows | Median, ms | p99, ms |\n", CLIENTS);
    for (int i = 0; i < SAMPLES; i++) {
        test_sleep_ms(began + seconds * 1000 * (i + 1) / SAMPLES - test_now_ms());
        for (client *one = all->clients; one < all->clients + CLIENTS; one++)
            client_expect_alive(all, one);
        measure(all, all->admin, &last_turn, samples[i]);
        printf("| %" PRId64, (test_now_ms() - began) / 1000);
        for (int gauge = 0; gauge < GAUGES; gauge++)
            printf(" | %" PRId64, samples[i][gauge]);
        puts(" |");
        fflush(stdout);
    }
    world_expect_sound(all);
    for (int gauge = 0; gauge < P99_MS; gauge++)
        if (grows(samples, gauge))
            RM_ABORT("column %d grows", gauge + 2);
}
