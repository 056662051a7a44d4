/* The records in which links keep their state. */
#ifndef RMI_LINK_RECORDS_H
#define RMI_LINK_RECORDS_H

#include <rm/queue.h>
#include <rm/site.h>

#include "toolkit/json_record.h"

/* At the sending end, named QUEUE/SITE. Each has one writer, so that sealing and confirming never collide. */
#define RMI_KIND_SEALED "link-sealed" /* rmi_sealed */
#define RMI_KIND_LINK "link"          /* rmi_progress */
#define RMI_KIND_STATUS "link-status" /* for people only */
#define RMI_KIND_BATCH "link-batch"   /* QUEUE/SITE/NUMBER: the messages, from sealing until confirmation */
/* At the receiving end, named USER/KEY. */
#define RMI_KIND_INBOUND "link-inbound"
#define RMI_KIND_HEARD "link-heard" /* only its age matters */
/* Each rmd that forwards renews one. */
#define RMI_KIND_DAEMON "daemon"
#define RMI_DAEMON_STALE_MS 3000

#define RMI_NAME_SIZE (RM_MAX_RECORD_NAME_BYTES + 1)
#define RMI_DIGEST_SIZE 65
#define RMI_SEQUENCE_SIZE 512
#define RMI_REASON_SIZE 768

/* Batches are numbered from 1 for the life of the link. */
typedef struct rmi_sealed {
    int64_t version;
    int64_t batches, messages;
} rmi_sealed;

typedef struct rmi_progress {
    int64_t version;
    int64_t batches, messages;        /* confirmed */
    int64_t base;                     /* the batch before the current sequence's first */
    char sequence[RMI_SEQUENCE_SIZE]; /* "": create one */
    char digest[RMI_DIGEST_SIZE];     /* of the sequence's last confirmed batch */
    char restart[RMI_DIGEST_SIZE];    /* drawn when an operator resolves the link */
    bool foreign;                     /* the peer is another product */
    char stopped[RMI_REASON_SIZE];    /* why, or "" */
} rmi_progress;

void rmi_link_name(char out[RMI_NAME_SIZE], const char *queue, const char *site);
void rmi_batch_name(char out[RMI_NAME_SIZE], const char *queue, const char *site, int64_t number);

/* A link that has never run reads as zeros. A save expects the version given. */
rm_status rmi_sealed_load(rm_connection *connection, const char *link, rmi_sealed *out);
rm_status rmi_sealed_save(rm_session *session, const char *link, const rmi_sealed *sealed);
rm_status rmi_progress_load(rm_connection *connection, const char *link, rmi_progress *out);
rm_status rmi_progress_save(rm_session *session, const char *link, const rmi_progress *progress);

/* Every link: those that transfer queues name, and those that still hold unconfirmed batches. An object from
 * each queue to {"policy": number, "weights": [number], "sites": {site: remote queue, or "" if no longer
 * named}}. The sites that may be given messages come first, and each of them has a weight. */
rm_status rmi_link_plans(rm_connection *connection, json_t **out);

#endif
