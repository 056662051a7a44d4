#include "own.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

void (*own_function(own_sqlite own, const char *name))(void)
{
    void (*function)(void);
    void *address = dlsym(own.library, name);
    RM_EXPECT(address != NULL);
    memcpy(&function, &address, sizeof function);
    return function;
}

static own_sqlite open_with(const char *library)
{
    own_sqlite own = {.library = dlopen(library, RTLD_NOW)};
    RM_EXPECT(own.library != NULL);
    RM_EXPECT_INT(OWN_CALL(own, sqlite3_open, fx_default_store()->name, &own.connection), SQLITE_OK);
    return own;
}

own_sqlite open_with_shared_sqlite(void)
{
    return open_with("libsqlite3.so.0");
}

own_sqlite open_with_second_sqlite(void)
{
    struct link_map *shared = NULL;
    size_t size = 0;
    void *library = dlopen("libsqlite3.so.0", RTLD_NOW);
    RM_EXPECT(library != NULL && dlinfo(library, RTLD_DI_LINKMAP, &shared) == 0);
    const char *bytes = fx_read_file(shared->l_name, &size);
    return open_with(fx_write_bytes(fx_unique("sqlite"), bytes, size));
}

int own_try(own_sqlite own, const char *sql)
{
    return OWN_CALL(own, sqlite3_exec, own.connection, sql, NULL, NULL, NULL);
}

void own_run(own_sqlite own, const char *sql)
{
    if (own_try(own, sql) != SQLITE_OK)
        RM_ABORT("%s: %s", sql, OWN_CALL(own, sqlite3_errmsg, own.connection));
}

void own_close(own_sqlite own)
{
    RM_EXPECT_INT(OWN_CALL(own, sqlite3_close, own.connection), SQLITE_OK);
}

const char *shared_queue(void)
{
    const char *queue = fx_unique("queue");
    expect_success(fx_rmctl(NULL, "queue", "create", queue, "--shared"));
    return queue;
}

const char *sql_send(const char *queue, const char *body)
{
    return fx_format("INSERT INTO rm_send VALUES ('%s', %s)", queue, body);
}

void expect_depth_elsewhere(const char *queue, int depth)
{
    RM_EXPECT_TEXT(expect_success(fx_rmctl(NULL, "depth", queue)), fx_format("%d\n", depth));
}
