/* A connection's insides. Code that only needs the store uses rmi_connection_enter() and _leave(). */
#ifndef RMI_CLIENT_CONNECTION_H
#define RMI_CLIENT_CONNECTION_H

#include <rm/handler.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "client/reports.h"
#include "store/store.h"

typedef enum rmi_delivery {
    RMI_STOPPED,
    RMI_DRAINING, /* no callback starts, but the running ones can still receive */
    RMI_STARTED
} rmi_delivery;

typedef struct rmi_temporary_name {
    struct rmi_temporary_name *next;
    char text[RM_MAX_QUEUE_NAME_BYTES + 1];
} rmi_temporary_name;

/* Locks are taken in this order: handler, connection, session, the store's, then a bell or the reports. */
struct rm_connection {
    atomic_size_t references; /* keep this memory */
    /* Keep the store: one until the close, and one for each call, open session and undecided managed or
     * XA transaction. */
    atomic_size_t holds;
    unsigned generation;
    rmi_config *config;
    rmi_store *store;
    uint64_t tag; /* random; begins each transaction id */
    atomic_uint_fast64_t units_made;
    atomic_bool was_started;
    rmi_reports reports;

    pthread_mutex_t mutex; /* guards the rest */
    rmi_delivery delivery;
    bool used, closing, closed;
    char *client_id;
    rmi_temporary_name *temporary_names;
    TAILQ_HEAD(, rm_session) sessions;
    LIST_HEAD(, rm_handler) handlers;
};

/* Refuses a NULL, closed or inherited connection. After RM_OK the store stays open, whoever closes the
 * connection, until rmi_connection_leave(). No lock is held in between, and calls may nest. */
rm_status rmi_connection_enter(rm_connection *connection, rmi_store **out_store);
/* Returns @p status, and keeps rm_last_error(). */
rm_status rmi_connection_leave(rm_connection *connection, rm_status status);
/* One more hold, for a caller that has one. rmi_connection_leave() gives it up. */
void rmi_connection_hold(rm_connection *connection);
void rmi_connection_release(rm_connection *connection);

/* Reads @p options, which may be NULL, and then the settings of @p url. */
rm_status rmi_connection_configure(const char *url, const rm_connection_options *options,
                                   rm_connection_options *out_options, rmi_config **out_config);

/* Gives a new session the connection's state of delivery. Refuses once the connection is closed. */
rm_status rmi_connection_add_session(rm_connection *connection, rm_session *session);
void rmi_connection_remove_session(rm_connection *connection, rm_session *session);

/* Whether a handle made under @p generation came through fork, and the failure that says so. */
bool rmi_inherited(unsigned generation);
rm_status rmi_refuse_inherited(const char *handle);

#endif
