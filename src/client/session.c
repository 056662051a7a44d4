/* Opening a session, its gate, and closing it. */
#include "client/session.h"

#include <stdlib.h>

/* How long a call waits for a running listener before it counts as a second thread. */
#define LISTENER_GRACE_MS 1000
/* How long a close waits for a thread that may be running SQL on the transaction's handle. */
#define LENDER_GRACE_MS 5000

void rmi_session_retain(rm_session *session)
{
    session->ticket.ticket.references++;
}

void rmi_session_release(rm_session *session)
{
    rmi_ticket_release(&session->ticket.ticket);
}

static void destroy(rmi_ticket *ticket)
{
    rm_session *session = (rm_session *)ticket;
    if (!rmi_inherited(session->generation)) {
        pthread_cond_destroy(&session->bell.rung);
        pthread_mutex_destroy(&session->bell.mutex);
        pthread_cond_destroy(&session->changed);
        pthread_mutex_destroy(&session->mutex);
    }
    rmi_connection_release(session->connection);
    free(session);
}

/* Takes over the caller's hold on the connection. */
static void init(rm_session *session, rm_connection *connection, const rmi_session_plan *plan)
{
    session->ticket.ticket.references = 1;
    session->ticket.ticket.destroy = destroy;
    session->ticket.session = session;
    session->generation = connection->generation;
    session->connection = connection;
    connection->references++;
    session->kind = plan->kind;
    session->mode = plan->mode;
    session->options = (rm_session_options)RM_SESSION_OPTIONS_INIT;
    pthread_mutex_init(&session->bell.mutex, NULL);
    rmi_cond_init(&session->bell.rung);
    pthread_mutex_init(&session->mutex, NULL);
    rmi_cond_init(&session->changed);
    TAILQ_INIT(&session->parts);
}

static rm_status set_up(rm_session *session, const rmi_session_plan *plan)
{
    bool transacted = plan->mode == RM_TRANSACTED;
    RMI_TRY(rmi_options_read(&session->options, plan->options));
    if (plan->kind != RMI_SESSION_XA)
        RMI_TRY(rmi_unit_open(&session->main, session->connection, plan->handle, transacted));
    if (!transacted || plan->separate_deliveries)
        RMI_TRY(rmi_unit_open(&session->deliveries, session->connection, NULL, false));
    return rmi_connection_add_session(session->connection, session);
}

rm_status rmi_session_open(rm_connection *connection, const rmi_session_plan *plan, rm_session **out)
{
    *out = NULL;
    rmi_store *store = NULL;
    RMI_TRY(rmi_connection_enter(connection, &store));
    rm_session *session = calloc(1, sizeof *session);
    if (session == NULL)
        return rmi_connection_leave(connection, rmi_no_memory());
    init(session, connection, plan);
    rm_status status = set_up(session, plan);
    if (status == RM_OK)
        *out = session;
    else
        rmi_session_free(session);
    return status;
}

rm_status rm_session_open_with(rm_connection *connection, rm_session_mode mode,
                               const rm_session_options *options, rm_session **out)
{
    RMI_REQUIRE(out);
    *out = NULL;
    if ((unsigned)mode > RM_DUPS_OK_ACKNOWLEDGE)
        return rmi_fail(RM_INVALID, "%d is not a session mode", (int)mode);
    return rmi_session_open(connection, &(rmi_session_plan){.mode = mode, .options = options}, out);
}

rm_status rm_session_open(rm_connection *connection, rm_session_mode mode, rm_session **out)
{
    return rm_session_open_with(connection, mode, NULL, out);
}

/* With the mutex held and nobody inside. A thread that has the ODBC handle learns of another's close only
 * from a status, and may run SQL until it decides, so the handle must not go to another session before. */
static void finish_close(rm_session *session)
{
    bool inherited = rmi_inherited(session->generation);
    rmi_error error;
    rmi_error_save(&error, RM_OK);
    rmi_parts_close(session);
    if (!inherited)
        rmi_unit_warn_of_unsent(&session->main, "a session was closed");
    session->keeps_handle =
        !inherited && !session->freed && session->lender != NULL && session->lender != session->closer;
    if (session->keeps_handle)
        rmi_unit_revoke(&session->main);
    else
        rmi_unit_close(&session->main);
    rmi_unit_close(&session->deliveries);
    if (session->freed)
        rmi_parts_destroy(session);
    session->closed = true;
    rmi_error_restore(&error);
    if (inherited)
        return;
    if (!session->keeps_handle)
        rmi_connection_leave(session->connection, RM_OK);
    pthread_cond_broadcast(&session->changed);
}

/* With the mutex held. */
static void let_go_of_handle(rm_session *session)
{
    if (!session->keeps_handle)
        return;
    session->keeps_handle = false;
    rmi_unit_close(&session->main);
    rmi_connection_leave(session->connection, RM_OK);
}

/* Another thread that has the ODBC handle gets some time, since it may be in the middle of a statement. */
static bool can_finish_close(const rm_session *session, const rmi_thread *caller)
{
    return session->closing && !session->closed && session->owner == NULL &&
           (session->lender == NULL || session->lender == caller || rmi_now() >= session->lender_deadline);
}

rm_status rmi_session_lock(rm_session *session)
{
    if (session == NULL)
        return rmi_fail(RM_INVALID, "'session' is NULL");
    if (rmi_inherited(session->generation))
        return rmi_refuse_inherited("session");
    pthread_mutex_lock(&session->mutex);
    return RM_OK;
}

/* The session's own thread comes and goes unseen by the application, so a call takes its turn after it. */
static void wait_for_own_thread(rm_session *session)
{
    session->arrivals++;
    rmi_time deadline = rmi_deadline(LISTENER_GRACE_MS);
    while (session->delivering && !session->closing) {
        if (rmi_cond_wait(&session->changed, &session->mutex, deadline))
            continue;
        if (session->calling_back)
            break;
        deadline = rmi_deadline(LISTENER_GRACE_MS);
    }
    session->arrivals--;
    pthread_cond_broadcast(&session->changed);
}

rm_status rmi_session_enter_locked(rm_session *session)
{
    rmi_thread *self = rmi_thread_self();
    if (session->owner != self) {
        if (session->delivering && session->kind != RMI_SESSION_HANDLER)
            wait_for_own_thread(session);
        if (can_finish_close(session, self))
            finish_close(session);
        if (session->closing)
            return rmi_fail(RM_ILLEGAL_STATE, "the session is closed");
        if (session->owner != NULL)
            return rmi_fail(RM_CONCURRENT,
                            "%s is inside this session: a session and all that it opened serve one thread at "
                            "a time, and another thread may only close them",
                            session->delivering ? "a callback" : "another thread");
        session->owner = self;
        session->entered_late = session->connection_closing;
    }
    session->depth++;
    return RM_OK;
}

void rmi_session_leave_locked(rm_session *session)
{
    if (--session->depth == 0) {
        const rmi_thread *done = session->delivering ? session->owner : NULL;
        session->owner = NULL;
        session->delivering = false;
        if (session->closing && session->lender == done)
            session->lender = NULL;
        if (can_finish_close(session, done))
            finish_close(session);
    }
    pthread_cond_broadcast(&session->changed);
}

rm_status rmi_session_enter(rm_session *session)
{
    RMI_TRY(rmi_session_lock(session));
    rm_status status = rmi_session_enter_locked(session);
    pthread_mutex_unlock(&session->mutex);
    return status;
}

rm_status rmi_session_enter_to_decide(rm_session *session)
{
    RMI_TRY(rmi_session_lock(session));
    rm_status status = rmi_session_enter_locked(session);
    if (session->closed && session->lender == rmi_thread_self())
        let_go_of_handle(session);
    pthread_mutex_unlock(&session->mutex);
    return status;
}

rm_status rmi_session_leave(rm_session *session, rm_status status)
{
    pthread_mutex_lock(&session->mutex);
    rmi_session_leave_locked(session);
    pthread_mutex_unlock(&session->mutex);
    return status;
}

bool rmi_session_await(rm_session *session, rmi_time deadline)
{
    rmi_thread *self = rmi_thread_self();
    if (session->owner == self || (session->overdue && session->connection_closing && session->calling_back))
        return false;
    /* Of two callbacks that wait for each other, at least one sees the other's flag. */
    self->waiting = self->in_callback;
    bool hopeless = self->in_callback && session->owner != NULL && session->owner->waiting;
    bool woken = !hopeless && rmi_cond_wait(&session->changed, &session->mutex, deadline);
    self->waiting = false;
    return woken;
}

/* With the mutex held. */
static void announce_change(rm_session *session)
{
    for (rmi_part *part = TAILQ_FIRST(&session->parts); part != NULL; part = TAILQ_NEXT(part, link))
        if (part->type->follow != NULL && !part->closed)
            part->type->follow(part);
    pthread_cond_broadcast(&session->changed);
    rmi_session_ring(session);
}

void rmi_session_follow(rm_session *session, rmi_delivery delivery, bool connection_closing)
{
    pthread_mutex_lock(&session->mutex);
    session->delivery = delivery;
    session->connection_closing = connection_closing;
    announce_change(session);
    pthread_mutex_unlock(&session->mutex);
}

static void await_while_stopping(rm_session *session, const bool *busy)
{
    pthread_mutex_lock(&session->mutex);
    while (*busy && session->delivery != RMI_STARTED && rmi_session_await(session, RMI_NEVER))
        continue;
    pthread_mutex_unlock(&session->mutex);
}

void rmi_session_await_callback(rm_session *session)
{
    await_while_stopping(session, &session->delivering);
}

void rmi_session_await_receive(rm_session *session)
{
    await_while_stopping(session, &session->receiving);
}

void rmi_session_begin_close(rm_session *session)
{
    pthread_mutex_lock(&session->mutex);
    if (!session->closing) {
        session->closing = true;
        session->closer = rmi_thread_self();
        session->lender_deadline = rmi_deadline(LENDER_GRACE_MS);
        announce_change(session);
    }
    pthread_mutex_unlock(&session->mutex);
}

bool rmi_session_await_close(rm_session *session, rmi_time deadline)
{
    rmi_thread *self = rmi_thread_self();
    rmi_session_retain(session);
    pthread_mutex_lock(&session->mutex);
    while (!session->closed) {
        if (can_finish_close(session, self))
            finish_close(session);
        else if (session->owner == NULL)
            rmi_cond_wait(&session->changed, &session->mutex, session->lender_deadline);
        else if (!rmi_session_await(session, deadline))
            break;
    }
    bool closed = session->closed;
    bool joins = closed && session->has_thread;
    if (joins)
        session->has_thread = false;
    pthread_mutex_unlock(&session->mutex);
    if (joins)
        pthread_join(session->thread, NULL);
    rmi_session_release(session);
    return closed;
}

rm_status rm_session_close(rm_session *session)
{
    RMI_REQUIRE(session);
    if (rmi_inherited(session->generation))
        return rmi_refuse_inherited("session");
    if (session->kind == RMI_SESSION_HANDLER)
        return rmi_fail(RM_ILLEGAL_STATE, "a handler's session is the handler's to close: stop the handler");
    rmi_session_retain(session);
    rmi_session_begin_close(session);
    (void)rmi_session_await_close(session, RMI_NEVER);
    rmi_session_release(session);
    return RM_OK;
}

static void free_inherited(rm_session *session)
{
    if (session->has_thread && !session->closing)
        session->ticket.ticket.references--; /* the thread's, which the child does not have */
    if (!session->closed)
        finish_close(session);
    rmi_unit_close(&session->main);
    rmi_parts_destroy(session);
}

static void close_for_good(rm_session *session)
{
    rmi_session_begin_close(session);
    (void)rmi_session_await_close(session, RMI_NEVER);
    pthread_mutex_lock(&session->mutex);
    session->freed = true;
    if (session->closed)
        rmi_parts_destroy(session);
    let_go_of_handle(session);
    /* A callback that frees its own session leaves the rest to its thread, which has a reference. */
    if (session->has_thread)
        pthread_detach(session->thread);
    session->has_thread = false;
    pthread_mutex_unlock(&session->mutex);
}

void rmi_session_free(rm_session *session)
{
    if (rmi_inherited(session->generation))
        free_inherited(session);
    else
        close_for_good(session);
    rmi_connection_remove_session(session->connection, session);
    rmi_session_release(session);
}

void rm_session_free(rm_session *session)
{
    if (session != NULL && session->kind != RMI_SESSION_HANDLER)
        rmi_session_free(session);
}
