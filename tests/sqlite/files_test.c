/* The files that the library creates, and the library's own file being unloaded. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "own.h"

static void expect_modes(const char *url, const char *path, mode_t mode)
{
    rm_connection *connection = NULL;
    RM_EXPECT_OK(rm_connection_open(url, &connection));
    RM_EXPECT_OK(rm_queue_create(connection, fx_unique("queue"), NULL));
    for (const char *const *end = FX_ARGV("", "-wal", "-shm", "-rmsg", "-reserve"); *end != NULL; end++) {
        struct stat file;
        RM_EXPECT_INT(stat(fx_format("%s%s", path, *end), &file), 0);
        RM_EXPECT_INT(file.st_mode & 0777, mode);
    }
    rm_connection_free(connection);
}

RM_UNIT_TEST(a_new_store_is_for_its_owners_eyes_only)
{
    umask(0);
    setenv("ODBCINI", fx_write_file("odbc.ini", "[shop]\nDriver=SQLite3\nDatabase=by-source.db\n"), 1);
    expect_modes("sqlite:by-url.db", "by-url.db", 0600);
    expect_modes("odbc:Driver=SQLite3;Database=by-string.db", "by-string.db", 0600);
    expect_modes("odbc:Driver=SQLite3;Database=file:by-uri.db", "by-uri.db", 0600);
    expect_modes("odbc:DSN=shop", "by-source.db", 0600);
}

RM_UNIT_TEST(a_file_made_for_a_group_keeps_its_mode_and_passes_it_on)
{
    umask(077);
    RM_EXPECT_INT(chmod(fx_write_file("shop.db", ""), 0660), 0);
    expect_modes("sqlite:shop.db", "shop.db", 0660);
}

RM_CHILD(print_without_standard_streams)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        close(stream);
    fx_put(argument, "sent");
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (write(stream, "anything that a program prints", 30) >= 0)
            _exit(1);
    _exit(0);
}

RM_TEST(the_database_never_takes_the_place_of_a_standard_stream)
{
    RM_ONLY_IF(fx_on("sqlite"));
    const char *queue = fx_queue();
    RM_EXPECT_INT(fx_wait(fx_spawn(print_without_standard_streams, "%s", queue)), 0);
    expect_depth_elsewhere(queue, 1);
}

/* Calls the shared library, and not the one that this program is linked with. */
#define LOADED(name, ...) OWN_CALL((own_sqlite){.library = library}, name, __VA_ARGS__)

RM_CHILD(load_work_and_unload)
{
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(fx_build_path(".libs/librmsg.so"), RTLD_NOW);
        rm_connection *connection = NULL;
        rm_session *session = NULL;
        rm_receiver *receiver = NULL;
        rm_message *message = NULL;
        RM_EXPECT(library != NULL);
        RM_EXPECT_INT(LOADED(rm_connection_open, fx_url(), &connection), RM_OK);
        RM_EXPECT_INT(LOADED(rm_connection_start, connection), RM_OK);
        RM_EXPECT_INT(LOADED(rm_session_open, connection, RM_AUTO_ACKNOWLEDGE, &session), RM_OK);
        RM_EXPECT_INT(LOADED(rm_receiver_open, session, argument, NULL, &receiver), RM_OK);
        RM_EXPECT_INT(LOADED(rm_receiver_receive, receiver, 20, &message), RM_NO_MESSAGE);
        LOADED(rm_receiver_free, receiver);
        LOADED(rm_session_free, session);
        LOADED(rm_connection_free, connection);
        RM_EXPECT_INT(dlclose(library), 0);
        RM_EXPECT(fx_sql_int(fx_odbc(), "SELECT count(*) FROM %srm_queue", fx_default_store()->prefix) > 0);
    }
}

RM_TEST(a_program_goes_on_after_unloading_the_library)
{
    RM_ONLY_IF(fx_database()->durable && access(fx_build_path(".libs/librmsg.so"), F_OK) == 0);
    RM_EXPECT_INT(fx_wait(fx_spawn(load_work_and_unload, "%s", fx_queue())), 0);
}
