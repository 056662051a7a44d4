/* Opening, starting, stopping and closing a connection. */
#include "client/connection.h"

#include <stdlib.h>
#include <string.h>

#include "client/session.h"

bool rmi_inherited(unsigned generation)
{
    return generation != rmi_fork_generation();
}

rm_status rmi_refuse_inherited(const char *handle)
{
    return rmi_fail(RM_ILLEGAL_STATE,
                    "this %s was inherited through fork: a child may only free it, and must open its own "
                    "connection",
                    handle);
}

static rm_status refuse_closed(const rm_connection *connection)
{
    return rmi_fail(RM_ILLEGAL_STATE, "the connection to %s is closed", connection->config->display);
}

static rm_status enter(rm_connection *connection, bool counts_as_use, bool *out_was_used)
{
    if (connection == NULL)
        return rmi_fail(RM_INVALID, "'connection' is NULL");
    if (rmi_inherited(connection->generation))
        return rmi_refuse_inherited("connection");
    pthread_mutex_lock(&connection->mutex);
    bool closed = connection->closed;
    *out_was_used = connection->used;
    if (!closed) {
        connection->used |= counts_as_use;
        connection->holds++;
    }
    pthread_mutex_unlock(&connection->mutex);
    return closed ? refuse_closed(connection) : RM_OK;
}

rm_status rmi_connection_enter(rm_connection *connection, rmi_store **out_store)
{
    bool was_used = false;
    RMI_TRY(enter(connection, true, &was_used));
    *out_store = connection->store;
    return RM_OK;
}

void rmi_connection_hold(rm_connection *connection)
{
    connection->holds++;
}

rm_status rmi_connection_leave(rm_connection *connection, rm_status status)
{
    if (--connection->holds > 0)
        return status;
    rmi_error error;
    rmi_error_save(&error, status);
    rmi_store *store = connection->store;
    connection->store = NULL;
    rmi_store_free(store);
    rmi_connection_release(connection);
    rmi_error_restore(&error);
    return status;
}

void rmi_connection_release(rm_connection *connection)
{
    if (--connection->references > 0)
        return;
    if (!rmi_inherited(connection->generation)) {
        rmi_reports_destroy(&connection->reports);
        pthread_mutex_destroy(&connection->mutex);
    }
    while (connection->temporary_names != NULL) {
        rmi_temporary_name *name = connection->temporary_names;
        connection->temporary_names = name->next;
        free(name);
    }
    free(connection->client_id);
    rmi_config_free(connection->config);
    free(connection);
}

rm_status rmi_connection_configure(const char *url, const rm_connection_options *options,
                                   rm_connection_options *out_options, rmi_config **out_config)
{
    *out_options = (rm_connection_options)RM_CONNECTION_OPTIONS_INIT;
    RMI_TRY(rmi_options_read(out_options, options));
    return rmi_config_load(url, out_options, out_config);
}

static rm_status open_store(rm_connection *connection)
{
    rmi_store_hooks hooks = {.log = rmi_report_line,
                             .trouble = rmi_report_trouble,
                             .sent_later = rmi_report_sent_later,
                             .context = &connection->reports};
    RMI_TRY(rmi_random(&connection->tag, sizeof connection->tag));
    RMI_TRY(rmi_store_open(connection->config, &hooks, &connection->store));
    const char *client_id = connection->config->client_id;
    return client_id == NULL ? RM_OK : rmi_store_set_client_id(connection->store, client_id);
}

rm_status rm_connection_open_with(const char *url, const rm_connection_options *options, rm_connection **out)
{
    RMI_REQUIRE(out);
    *out = NULL;
    rm_connection_options chosen;
    rmi_config *config = NULL;
    RMI_TRY(rmi_connection_configure(url, options, &chosen, &config));
    rm_connection *connection = calloc(1, sizeof *connection);
    if (connection == NULL) {
        rmi_config_free(config);
        return rmi_no_memory();
    }
    connection->references = 1; /* the store's */
    connection->holds = 1;
    connection->generation = rmi_fork_generation();
    connection->config = config;
    rmi_reports_init(&connection->reports, &chosen);
    pthread_mutex_init(&connection->mutex, NULL);
    TAILQ_INIT(&connection->sessions);
    LIST_INIT(&connection->handlers);

    rm_status status = open_store(connection);
    if (status != RM_OK)
        return rmi_connection_leave(connection, status);
    connection->references++;
    *out = connection;
    return RM_OK;
}

rm_status rm_connection_open(const char *url, rm_connection **out)
{
    return rm_connection_open_with(url, NULL, out);
}

rm_status rmi_connection_add_session(rm_connection *connection, rm_session *session)
{
    pthread_mutex_lock(&connection->mutex);
    bool closed = connection->closed;
    if (!closed) {
        rmi_session_follow(session, connection->delivery, connection->closing);
        TAILQ_INSERT_TAIL(&connection->sessions, session, link);
        session->listed = true;
    }
    pthread_mutex_unlock(&connection->mutex);
    return closed ? refuse_closed(connection) : RM_OK;
}

void rmi_connection_remove_session(rm_connection *connection, rm_session *session)
{
    bool inherited = rmi_inherited(connection->generation);
    if (!inherited)
        pthread_mutex_lock(&connection->mutex);
    if (session->listed)
        TAILQ_REMOVE(&connection->sessions, session, link);
    session->listed = false;
    if (!inherited)
        pthread_mutex_unlock(&connection->mutex);
}

/* With the mutex held. */
static void set_delivery(rm_connection *connection, rmi_delivery delivery)
{
    connection->delivery = delivery;
    for (rm_session *each = TAILQ_FIRST(&connection->sessions); each != NULL; each = TAILQ_NEXT(each, link))
        rmi_session_follow(each, delivery, connection->closing);
}

/* Lets go of the mutex around each step, since a step waits for callbacks that may open and free sessions.
 * So a session may see a step twice. */
static void for_each_session(rm_connection *connection, void (*step)(rm_session *session))
{
    rm_session *session = TAILQ_FIRST(&connection->sessions);
    while (session != NULL) {
        rmi_session_retain(session);
        pthread_mutex_unlock(&connection->mutex);
        step(session);
        pthread_mutex_lock(&connection->mutex);
        rm_session *next = session->listed ? TAILQ_NEXT(session, link) : TAILQ_FIRST(&connection->sessions);
        rmi_session_release(session);
        session = next;
    }
}

/* With the mutex held. */
static void drain_callbacks(rm_connection *connection)
{
    set_delivery(connection, connection->delivery == RMI_STOPPED ? RMI_STOPPED : RMI_DRAINING);
    for_each_session(connection, rmi_session_await_callback);
}

rm_status rm_connection_start(rm_connection *connection)
{
    rmi_store *store = NULL;
    RMI_TRY(rmi_connection_enter(connection, &store));
    pthread_mutex_lock(&connection->mutex);
    connection->was_started = true;
    if (!connection->closing && connection->delivery != RMI_STARTED)
        set_delivery(connection, RMI_STARTED);
    pthread_mutex_unlock(&connection->mutex);
    return rmi_connection_leave(connection, RM_OK);
}

rm_status rm_connection_stop(rm_connection *connection)
{
    rmi_store *store = NULL;
    RMI_TRY(rmi_connection_enter(connection, &store));
    pthread_mutex_lock(&connection->mutex);
    drain_callbacks(connection);
    if (connection->delivery == RMI_DRAINING)
        set_delivery(connection, RMI_STOPPED);
    for_each_session(connection, rmi_session_await_receive);
    pthread_mutex_unlock(&connection->mutex);
    return rmi_connection_leave(connection, RM_OK);
}

static void await_close(rm_session *session)
{
    (void)rmi_session_await_close(session, RMI_NEVER);
}

rm_status rm_connection_close(rm_connection *connection)
{
    RMI_REQUIRE(connection);
    if (rmi_inherited(connection->generation))
        return rmi_refuse_inherited("connection");
    connection->references++;
    pthread_mutex_lock(&connection->mutex);
    connection->closing = true;
    drain_callbacks(connection);
    bool first = !connection->closed;
    connection->closed = true;
    for_each_session(connection, rmi_session_begin_close);
    for_each_session(connection, await_close);
    pthread_mutex_unlock(&connection->mutex);
    /* A callback or transaction that still holds the store may never let it close. */
    if (first && connection->holds > 1)
        rmi_store_flush(connection->store);
    rmi_reports_end(&connection->reports);
    if (first)
        rmi_connection_leave(connection, RM_OK);
    rmi_connection_release(connection); // NOLINT(clang-analyzer-unix.Malloc): counted above
    return RM_OK;
}

/* A child has none of the threads that would have let go of these. */
static void free_inherited_store(rm_connection *connection)
{
    if (connection->reports.has_thread)
        connection->references--;
    if (connection->store != NULL) {
        rmi_store_free(connection->store);
        connection->references--;
    }
}

void rm_connection_free(rm_connection *connection)
{
    if (connection == NULL)
        return;
    bool inherited = rmi_inherited(connection->generation);
    if (!inherited)
        rm_connection_close(connection);
    while (!LIST_EMPTY(&connection->handlers))
        rm_handler_free(LIST_FIRST(&connection->handlers));
    while (!TAILQ_EMPTY(&connection->sessions))
        rmi_session_free(TAILQ_FIRST(&connection->sessions));
    if (inherited)
        free_inherited_store(connection);
    rmi_connection_release(connection);
}

rm_status rm_connection_set_client_id(rm_connection *connection, const char *client_id)
{
    RMI_REQUIRE(client_id);
    bool was_used = false;
    RMI_TRY(enter(connection, true, &was_used));
    char *copy = NULL;
    rm_status status = RM_OK;
    if (connection->config->client_id != NULL)
        status = rmi_fail(RM_ILLEGAL_STATE, "the client id '%s' was set by the configuration and is fixed",
                          connection->config->client_id);
    else if (was_used)
        status = rmi_fail(RM_ILLEGAL_STATE, "a client id can only be set as the first call on a connection");
    else if ((copy = strdup(client_id)) == NULL) // NOLINT(bugprone-assignment-in-if-condition)
        status = rmi_no_memory();
    else
        status = rmi_store_set_client_id(connection->store, client_id);

    pthread_mutex_lock(&connection->mutex);
    if (status == RM_OK)
        connection->client_id = copy;
    else if (!was_used && TAILQ_EMPTY(&connection->sessions))
        connection->used = false; /* a refused id leaves room to try another */
    pthread_mutex_unlock(&connection->mutex);
    if (status != RM_OK)
        free(copy);
    return rmi_connection_leave(connection, status);
}

rm_status rm_connection_get_client_id(rm_connection *connection, const char **out)
{
    RMI_REQUIRE(out);
    bool was_used = false;
    RMI_TRY(enter(connection, false, &was_used));
    pthread_mutex_lock(&connection->mutex);
    *out = connection->client_id != NULL ? connection->client_id : connection->config->client_id;
    pthread_mutex_unlock(&connection->mutex);
    return rmi_connection_leave(connection, RM_OK);
}
