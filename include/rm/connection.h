/** @file
 *  A connection: one store, shared by the sessions of a process. */
#ifndef RM_CONNECTION_H
#define RM_CONNECTION_H

#include <rm/status.h>

RM_BEGIN_DECLS

typedef enum rm_log_level { RM_LOG_ERROR, RM_LOG_WARNING, RM_LOG_INFO } rm_log_level;

/** Called from any thread with one line. It must not call the library. */
typedef void (*rm_logger)(rm_log_level level, const char *line, void *context);

/** JMS's connection factory: a plain value that any number of connections may be opened from. */
typedef struct rm_connection_options {
    size_t size;
    const char *user;      /**< overrides the URL's */
    const char *password;  /**< overrides the URL's */
    const char *client_id; /**< set as by an administrator: it cannot be changed afterwards */
    rm_logger logger;
    void *logger_context;
    bool must_exist; /**< do not create a missing SQLite file or its tables */
} rm_connection_options;

#define RM_CONNECTION_OPTIONS_INIT                                         \
    {                                                                      \
        sizeof(rm_connection_options), NULL, NULL, NULL, NULL, NULL, false \
    }

/* Opens a stopped connection. A NULL @p url means $RM_URL, and NULL @p options the defaults. */
RM_API rm_status rm_connection_open(const char *url, rm_connection **out);
RM_API rm_status rm_connection_open_with(const char *url, const rm_connection_options *options,
                                         rm_connection **out);

/** Lets receives and listeners run. Sending needs no start. */
RM_API rm_status rm_connection_start(rm_connection *connection);
/** Pauses delivery, and returns when running listeners have. */
RM_API rm_status rm_connection_stop(rm_connection *connection);
/** Closes all that the connection opened. Any thread may call it, twice too; the handle stays valid. */
RM_API rm_status rm_connection_close(rm_connection *connection);
/** Closes, then releases the connection and all that it opened. Accepts NULL. */
RM_API void rm_connection_free(rm_connection *connection);

/** The store's URL without its password. It lasts as long as the connection. */
RM_API const char *rm_connection_get_name(const rm_connection *connection);

/** Only as the first call on a connection. RM_EXISTS if a live connection has the id. */
RM_API rm_status rm_connection_set_client_id(rm_connection *connection, const char *client_id);
/** NULL if it has none. */
RM_API rm_status rm_connection_get_client_id(rm_connection *connection, const char **out);

/** Told of trouble that has no call to report it, by one thread at a time. */
typedef void (*rm_exception_listener)(rm_status status, const char *text, void *context);

/* A NULL listener means none. */
RM_API rm_status rm_connection_set_exception_listener(rm_connection *connection,
                                                      rm_exception_listener listener, void *context);
RM_API rm_status rm_connection_get_exception_listener(rm_connection *connection,
                                                      rm_exception_listener *out_listener,
                                                      void **out_context);

/** The token of this thread's last RM_IN_DOUBT, or "" if it had none. */
RM_API const char *rm_last_doubt_token(void);
/** Learns, for good, whether a commit in doubt took effect. Any process may ask, for seven days. */
RM_API rm_status rm_connection_settle(rm_connection *connection, const char *token, bool *out_committed);

/** Totals since the connection was opened, and the state of its pool. */
typedef struct rm_statistics {
    size_t size;
    uint64_t sent, acknowledged, returned, dead_lettered, expired, duplicates, recovered;
    uint64_t commits;    /**< as the sessions saw them */
    uint64_t writes;     /**< database transactions that carried those commits */
    uint64_t claims;     /**< batches claimed */
    uint64_t statements; /**< SQL statements run by the library */
    uint64_t connections_lost;
    uint64_t database_connections; /**< open now, the pool's included */
    uint64_t pool_open, pool_lent, pool_waits, pool_timeouts;
    uint64_t dropped_replies; /**< whose temporary queue had gone */
} rm_statistics;

#define RM_STATISTICS_INIT                                                          \
    {                                                                               \
        sizeof(rm_statistics), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 \
    }

/** @p out must come from RM_STATISTICS_INIT. */
RM_API rm_status rm_connection_get_statistics(rm_connection *connection, rm_statistics *out);

typedef struct rm_metadata {
    const char *jms_version;
    int jms_major, jms_minor;
    const char *provider_name, *provider_version;
    int provider_major, provider_minor;
    const char *const *jmsx_property_names; /**< ends with NULL */
} rm_metadata;

/** Constant, and never NULL. */
RM_API const rm_metadata *rm_metadata_get(void);

RM_END_DECLS

#endif
