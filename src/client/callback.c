/* The session's own thread, and what listeners and handlers share in calling the application from it. */
#include "client/check.h"
#include "client/receiver.h"

/* How long a program may take from setting up its callbacks to starting the connection, without a warning. */
#define START_PATIENCE_MS 2000

rm_status rmi_session_start_thread(rm_session *session, void *(*run)(void *))
{
    rm_status status = RM_OK;
    pthread_mutex_lock(&session->mutex);
    if (!session->has_thread && !session->closing) {
        status = rmi_thread_start(&session->thread, run, session);
        session->has_thread = status == RM_OK;
        if (status == RM_OK)
            rmi_session_retain(session);
    }
    pthread_mutex_unlock(&session->mutex);
    return status;
}

/* With the mutex held. */
static void await_first_start(rm_session *session)
{
    rmi_time deadline = rmi_deadline(START_PATIENCE_MS);
    while (!session->closing && !session->connection->was_started &&
           rmi_cond_wait(&session->changed, &session->mutex, deadline))
        continue;
    if (!session->connection->was_started && !session->on_hold)
        rmi_report_once(&session->connection->reports,
                        "a handler or listener gets no messages, because its connection has never been "
                        "started: call rm_connection_start()");
}

bool rmi_session_enter_to_deliver(rm_session *session)
{
    pthread_mutex_lock(&session->mutex);
    if (!session->connection->was_started)
        await_first_start(session);
    while (!session->closing && (session->on_hold || session->delivery != RMI_STARTED ||
                                 session->owner != NULL || session->arrivals > 0))
        rmi_cond_wait(&session->changed, &session->mutex, RMI_NEVER);
    bool entered = !session->closing;
    if (entered) {
        session->owner = rmi_thread_self();
        session->depth = 1;
        session->delivering = true;
    }
    pthread_mutex_unlock(&session->mutex);
    return entered;
}

void rmi_session_ring(rm_session *session)
{
    pthread_mutex_lock(&session->bell.mutex);
    session->bell.ringing = true;
    pthread_cond_signal(&session->bell.rung);
    pthread_mutex_unlock(&session->bell.mutex);
}

void rmi_session_await_ring(rm_session *session, rmi_time deadline)
{
    rmi_bell *bell = &session->bell;
    pthread_mutex_lock(&bell->mutex);
    while (!bell->ringing && rmi_cond_wait(&bell->rung, &bell->mutex, deadline))
        continue;
    bell->ringing = false;
    pthread_mutex_unlock(&bell->mutex);
}

void rmi_callback_begin(rm_session *session)
{
    session->postpone_ms = -1;
    session->calling_back = true;
    rmi_thread_self()->in_callback = true;
    rmi_error_clear();
}

void rmi_callback_end(rm_session *session, rm_status result, rmi_error *out_reason)
{
    session->calling_back = false;
    rmi_thread_self()->in_callback = false;
    if (result == RM_OK)
        return;
    if (rm_last_error()[0] == '\0')
        rmi_error_set("the callback returned %s", rm_status_name(result));
    rmi_error_save(out_reason, result);
}

rmi_return rmi_callback_verdict(const rm_session *session, const rmi_error *reason)
{
    if (reason->status == RM_REJECT)
        return (rmi_return){.kind = RMI_RETURN_REJECTED, .error = reason->text};
    if (session->postpone_ms >= 0)
        return (rmi_return){.kind = RMI_RETURN_UNCOUNTED, .delay_ms = session->postpone_ms};
    return (rmi_return){.kind = RMI_RETURN_COUNTED, .error = reason->text};
}

rm_status rm_session_postpone(rm_session *session, int64_t delay_ms)
{
    RMI_TRY(rmi_check_duration("a postponement", delay_ms));
    RMI_TRY(rmi_session_enter(session));
    if (!session->calling_back)
        return rmi_session_leave(
            session,
            rmi_fail(RM_ILLEGAL_STATE, "only a handler's callback or a listener can postpone its message"));
    session->postpone_ms = delay_ms;
    return rmi_session_leave(session, rmi_fail(RM_FAILED, "the callback postponed the message"));
}

void rmi_receiver_note_outcome(rm_receiver *receiver, rm_status status)
{
    bool is_new = status != receiver->last_trouble;
    receiver->last_trouble = status;
    if (!is_new || status == RM_OK || status == RM_NO_MESSAGE)
        return;
    rmi_reports *reports = &receiver->part.session->connection->reports;
    rmi_error_prefix("deliver from queue '%s'", receiver->source.name);
    rmi_report_line(reports, RM_LOG_WARNING, rm_last_error());
    /* The store reports an outage itself, and an operator's pause is no fault. */
    if (status != RM_UNAVAILABLE && status != RM_INHIBITED)
        rmi_report_trouble(reports, status, rm_last_error());
}
