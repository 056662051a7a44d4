/* What senders, receivers, browsers and requestors have in common: entering, closing and freeing. */
#include <stdlib.h>

#include "client/session.h"

/* A callback may keep what it opened for its next calls, or may have forgotten it, and only use tells which.
 */
#define MOST_CALLBACK_PARTS 256

void *rmi_part_new(rm_session *session, const rmi_part_type *type, size_t size)
{
    rmi_part *part = calloc(1, size);
    if (part != NULL)
        *part = (rmi_part){.type = type, .session = session};
    return part;
}

void rmi_part_close_locked(rmi_part *part)
{
    if (!part->closed && part->type->close != NULL) {
        rmi_error error;
        rmi_error_save(&error, RM_OK);
        part->type->close(part);
        rmi_error_restore(&error);
    }
    part->closing = part->closed = true;
}

static void destroy(rmi_part *part)
{
    if (part->type->destroy != NULL)
        part->type->destroy(part);
    free(part);
}

/* With the mutex held: does what a close or free had to leave for the part's last user. */
static void settle(rmi_part *part)
{
    if (!part->closing || part->uses > 0)
        return;
    rmi_part_close_locked(part);
    if (part->freed && part->closers == 0) {
        TAILQ_REMOVE(&part->session->parts, part, link);
        part->session->callback_parts -= part->of_callback;
        destroy(part);
    }
}

rm_status rmi_part_adopt(rmi_part *part, rm_status status)
{
    if (status != RM_OK) {
        rmi_part_close_locked(part);
        destroy(part);
        return status;
    }
    rm_session *session = part->session;
    pthread_mutex_lock(&session->mutex);
    TAILQ_INSERT_TAIL(&session->parts, part, link);
    part->of_callback = session->kind == RMI_SESSION_HANDLER && session->calling_back;
    session->callback_parts += part->of_callback;
    if (part->type->follow != NULL)
        part->type->follow(part);
    pthread_mutex_unlock(&session->mutex);
    return RM_OK;
}

rm_status rmi_part_enter(rmi_part *part)
{
    if (part == NULL)
        return rmi_fail(RM_INVALID, "the sender, receiver, browser or requestor is NULL");
    rm_session *session = part->session;
    RMI_TRY(rmi_session_lock(session));
    rm_status status = rmi_session_enter_locked(session);
    if (status == RM_OK && part->closing) {
        status = rmi_fail(RM_ILLEGAL_STATE, "the %s is closed", part->type->name);
        rmi_session_leave_locked(session);
    }
    if (status == RM_OK)
        part->uses++;
    if (status == RM_OK && part->of_callback) {
        TAILQ_REMOVE(&session->parts, part, link);
        TAILQ_INSERT_TAIL(&session->parts, part, link);
    }
    pthread_mutex_unlock(&session->mutex);
    return status;
}

rm_status rmi_part_leave(rmi_part *part, rm_status status)
{
    rm_session *session = part->session;
    pthread_mutex_lock(&session->mutex);
    part->uses--;
    settle(part);
    rmi_session_leave_locked(session);
    pthread_mutex_unlock(&session->mutex);
    return status;
}

static void close_and_wait(rmi_part *part, bool and_free)
{
    rm_session *session = part->session;
    rmi_session_retain(session);
    pthread_mutex_lock(&session->mutex);
    part->closing = true;
    if (!part->closed && part->type->follow != NULL)
        part->type->follow(part);
    pthread_cond_broadcast(&session->changed);
    part->closers++;
    while (part->uses > 0 && rmi_session_await(session, RMI_NEVER))
        continue;
    part->closers--;
    part->freed |= and_free;
    settle(part);
    pthread_mutex_unlock(&session->mutex);
    rmi_session_release(session);
}

rm_status rmi_part_close(rmi_part *part)
{
    if (rmi_inherited(part->session->generation))
        return rmi_refuse_inherited(part->type->name);
    close_and_wait(part, false);
    return RM_OK;
}

void rmi_part_free(rmi_part *part)
{
    if (!rmi_inherited(part->session->generation)) {
        close_and_wait(part, true);
        return;
    }
    part->uses = part->closers = 0;
    part->closing = part->freed = true;
    settle(part);
}

void rmi_parts_trim(rm_session *session)
{
    pthread_mutex_lock(&session->mutex);
    bool too_many = session->callback_parts > MOST_CALLBACK_PARTS;
    rmi_part *next = NULL;
    for (rmi_part *part = TAILQ_FIRST(&session->parts);
         part != NULL && session->callback_parts > MOST_CALLBACK_PARTS; part = next) {
        next = TAILQ_NEXT(part, link);
        if (part->of_callback) {
            part->closing = part->freed = true;
            settle(part);
        }
    }
    pthread_mutex_unlock(&session->mutex);
    if (too_many)
        rmi_report_once(
            &session->connection->reports,
            "a handler's callbacks have left more than %d senders, receivers or browsers open, so "
            "those that have gone unused the longest are freed: use rm_session_send()",
            MOST_CALLBACK_PARTS);
}

void rmi_parts_close(rm_session *session)
{
    for (rmi_part *part = TAILQ_FIRST(&session->parts); part != NULL; part = TAILQ_NEXT(part, link))
        rmi_part_close_locked(part);
}

void rmi_parts_destroy(rm_session *session)
{
    rmi_part *next = NULL;
    for (rmi_part *part = TAILQ_FIRST(&session->parts); part != NULL; part = next) {
        next = TAILQ_NEXT(part, link);
        part->uses = 0; /* a forked child's count may be a thread's that it does not have */
        part->freed = true;
        settle(part);
    }
}
