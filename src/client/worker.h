/* One of a handler's threads: a session that takes messages, calls back and decides. */
#ifndef RMI_CLIENT_WORKER_H
#define RMI_CLIENT_WORKER_H

#include <rm/handler.h>

typedef struct rmi_duty {
    rm_listener listener; /* one of the two is NULL */
    rm_batch_listener batch_listener;
    void *context;
    rm_handler_options options;
} rmi_duty;

/* A worker is a part of its session, so closing and freeing that ends it. It takes no message until
 * rmi_handler_worker_go(), so that a handler that fails to start has delivered nothing. */
rm_status rmi_handler_worker_open(rm_connection *connection, const char *queue, const rmi_duty *duty,
                                  rm_session **out);
void rmi_handler_worker_go(rm_session *session);

int rmi_delivery_count(const rm_message *message);
/* How long to wait after the failure of delivery number @p count. @p noise is random. */
int64_t rmi_backoff_ms(const rm_handler_options *options, int count, uint64_t noise);

#endif
