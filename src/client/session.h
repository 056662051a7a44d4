/* A session's insides: the gate that lets one thread in at a time, and the parts that it opened.
 *
 * Closing never pulls anything from under the thread inside. It sets a flag and ends that thread's wait, and
 * whoever is last out does the work. So a callback can close what it runs on. */
#ifndef RMI_CLIENT_SESSION_H
#define RMI_CLIENT_SESSION_H

#include <rm/session.h>

#include "client/thread.h"
#include "client/unit.h"

typedef enum rmi_session_kind {
    RMI_SESSION_PLAIN,
    RMI_SESSION_ON_HANDLE, /* SQLEndTran() decides */
    RMI_SESSION_XA,        /* the transaction manager decides */
    RMI_SESSION_HANDLER    /* one of a handler's workers */
} rmi_session_kind;

/* A sender, receiver, browser or requestor begins with one. */
typedef struct rmi_part {
    const struct rmi_part_type *type;
    rm_session *session;
    /* Under the session's mutex. */
    TAILQ_ENTRY(rmi_part) link;
    unsigned uses;
    unsigned closers; /* threads that wait for the uses to end; the part outlasts them, whoever frees it */
    bool closing, closed, freed;
    bool of_callback; /* a handler's callback opened it */
} rmi_part;

/* The functions run under the session's mutex, and each may be NULL. */
typedef struct rmi_part_type {
    const char *name;
    void (*follow)(rmi_part *part);  /* the state of delivery or of closing has changed */
    void (*close)(rmi_part *part);   /* gives up what it has of the store; nobody is using it */
    void (*destroy)(rmi_part *part); /* frees all but the part itself */
} rmi_part_type;

/* Wakes the session's thread. It has its own mutex because the store rings it with its locks held. */
typedef struct rmi_bell {
    pthread_mutex_t mutex;
    pthread_cond_t rung;
    bool ringing;
} rmi_bell;

struct rm_session {
    rmi_delivery_ticket ticket; /* its references keep this memory */
    unsigned generation;
    rm_connection *connection;
    rmi_session_kind kind;
    rm_session_mode mode;
    rm_session_options options;
    rmi_bell bell;
    atomic_bool calling_back;

    /* For the thread inside. */
    rmi_unit main;       /* the transaction; without one, the calls that commit at once */
    rmi_unit deliveries; /* without a transaction, or with the callback's own: what is unacknowledged */
    rmi_thread *lender;  /* has the transaction's ODBC handle */
    struct rmi_handler_worker *worker;
    int64_t postpone_ms; /* negative unless the callback has asked */

    /* Under the connection's mutex. */
    TAILQ_ENTRY(rm_session) link;
    bool listed;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    rmi_thread *owner; /* the thread inside */
    unsigned depth, arrivals;
    bool delivering; /* the owner is the session's own thread */
    bool receiving;
    rmi_delivery delivery;
    bool connection_closing, closing, closed, freed;
    bool entered_late; /* the owner came after the connection had begun to close */
    const rmi_thread *closer;
    rmi_time lender_deadline;
    bool keeps_handle; /* though it is closed, for the lender, who may not know */
    bool overdue;      /* its callback outlasted a handler's stop */
    pthread_t thread;
    bool has_thread;
    bool on_hold;                 /* that thread may not deliver yet */
    TAILQ_HEAD(, rmi_part) parts; /* those of callbacks in the order of their last use */
    size_t callback_parts;
};

typedef struct rmi_session_plan {
    rmi_session_kind kind;
    rm_session_mode mode;
    const rm_session_options *options; /* may be NULL */
    void *handle;                      /* for RMI_SESSION_ON_HANDLE */
    bool separate_deliveries;          /* even though it is transacted */
} rmi_session_plan;

rm_status rmi_session_open(rm_connection *connection, const rmi_session_plan *plan, rm_session **out);
void rmi_session_retain(rm_session *session);
void rmi_session_release(rm_session *session);
/* rm_session_free(), for a handler's session too. */
void rmi_session_free(rm_session *session);

/* Refuses a NULL, closed or inherited session, and a second thread. Calls may nest. Leaving returns
 * @p status and keeps rm_last_error(); after it another thread may already have freed the session. */
rm_status rmi_session_enter(rm_session *session);
rm_status rmi_session_leave(rm_session *session, rm_status status);
/* Enters for a commit or rollback. Even on a closed session, that ends this thread's loan of the handle. */
rm_status rmi_session_enter_to_decide(rm_session *session);
/* Enter and leave for a caller that has taken the mutex with rmi_session_lock(). */
rm_status rmi_session_lock(rm_session *session);
rm_status rmi_session_enter_locked(rm_session *session);
void rmi_session_leave_locked(rm_session *session);

/* With the mutex held, waits once for a change. False at the deadline, and where the wait could not end: the
 * caller is the thread inside, the two are callbacks that wait for each other, or the connection is closing
 * and the callback is overdue. */
bool rmi_session_await(rm_session *session, rmi_time deadline);

void rmi_session_follow(rm_session *session, rmi_delivery delivery, bool connection_closing);
void rmi_session_await_callback(rm_session *session);
void rmi_session_await_receive(rm_session *session);
void rmi_session_begin_close(rm_session *session);
/* False if a callback is still running. */
bool rmi_session_await_close(rm_session *session, rmi_time deadline);

/* Starts the session's thread, unless it has one. @p run gets the session, and must end with
 * rmi_session_release(). */
rm_status rmi_session_start_thread(rm_session *session, void *(*run)(void *));
/* For that thread: enters when callbacks may run and nobody else wants in. False once the session closes. */
bool rmi_session_enter_to_deliver(rm_session *session);
void rmi_session_ring(rm_session *session);
void rmi_session_await_ring(rm_session *session, rmi_time deadline);

/* From inside: the unit that a call belongs to, which may be a managed transaction or an XA branch. */
rm_status rmi_session_unit(rm_session *session, bool receiving, rmi_unit **out);
rm_status rmi_transaction_join(rmi_unit *managed, rm_session *session);
rm_status rmi_xa_join(rm_session *session, rmi_unit **out);
bool rmi_session_acknowledges_itself(const rm_session *session);

/* The correlation id that rm_session_reply() gives a reply to @p request. */
rm_status rmi_reply_correlation_id(const rm_message *request, const char **out);

/* From inside: a zeroed part of @p size bytes, not yet the session's. NULL when memory is short. */
void *rmi_part_new(rm_session *session, const rmi_part_type *type, size_t size);
/* From inside: keeps @p part if @p status is RM_OK, and otherwise frees it. Returns @p status. */
rm_status rmi_part_adopt(rmi_part *part, rm_status status);
/* As for a session, which they enter and leave too. @p part may be NULL. */
rm_status rmi_part_enter(rmi_part *part);
rm_status rmi_part_leave(rmi_part *part, rm_status status);
rm_status rmi_part_close(rmi_part *part);
void rmi_part_free(rmi_part *part);
/* From inside a handler's session: frees all but the last used of the parts that callbacks have left open. */
void rmi_parts_trim(rm_session *session);
/* With the mutex held, when nobody is using them. */
void rmi_part_close_locked(rmi_part *part);
void rmi_parts_close(rm_session *session);
void rmi_parts_destroy(rm_session *session);

#endif
