/** @file
 *  Sites that `rmd` forwards to, named sets of them, and the state of the links. */
#ifndef RM_SITE_H
#define RM_SITE_H

#include <rm/status.h>

RM_BEGIN_DECLS

/** The kinds of the records that hold definitions. They say nothing of one store, and may be copied. */
#define RM_SITE_RECORD_KIND "site"
#define RM_SITE_SET_RECORD_KIND "site-set"

/** What a database role that may only monitor reads in place of a site's token. */
#define RM_WITHHELD_TOKEN "(withheld)"

#define RM_MAX_SITE_NAME_BYTES 64
#define RM_MAX_ENDPOINTS 100
#define RM_MAX_WEIGHT 99
/** The most sites that one transfer queue forwards to, those of its sets included. */
#define RM_MAX_FORWARD_SITES 100
/** The most that an rm_forward holds. */
#define RM_MAX_DESTINATIONS 16

/** How one is chosen among a site's endpoints, or among a transfer queue's sites. */
typedef enum rm_policy {
    RM_POLICY_STANDBY = 0,     /**< the first that is up */
    RM_POLICY_WEIGHTED = 1,    /**< a new draw by weight each time; weight 0 goes first */
    RM_POLICY_PREFERRED = 2,   /**< one order drawn by weight for the whole host; failures move last */
    RM_POLICY_LEAST_LOADED = 3 /**< the site that reports the smallest depth */
} rm_policy;

/** "standby", "weighted", "preferred" or "least-loaded". Never NULL. */
RM_API const char *rm_policy_name(rm_policy policy);
/** Reads one of those names. */
RM_API rm_status rm_policy_parse(const char *name, rm_policy *out);

typedef struct rm_endpoint {
    const char *url; /**< `https://`, or `http://` on loopback; without a path, `/soap` is meant */
    int weight;
} rm_endpoint;

/** Another store, and the `rmd`s that serve it. */
typedef struct rm_site {
    size_t size;
    const char *name; /**< letters, digits and `._@-` */
    const rm_endpoint *endpoints;
    size_t endpoint_count;
    rm_policy policy;
    const char *token;                /**< a secret; may be NULL */
    const char *ca_file;              /**< on the hosts that run `rmd`; NULL: the system's authorities */
    const char *cert_file, *key_file; /**< a client certificate; may be NULL */
    int retry_count;                  /**< tries at the short interval, before the long one applies */
    int64_t retry_short_ms, retry_long_ms;
    int64_t timeout_ms; /**< a silent peer is dropped within this time */
    bool paused;
} rm_site;

#define RM_SITE_INIT                                                                                       \
    {                                                                                                      \
        sizeof(rm_site), NULL, NULL, 0, RM_POLICY_STANDBY, NULL, NULL, NULL, NULL, 60, 1000, 30000, 15000, \
            false                                                                                          \
    }

/** RM_EXISTS if a site or a set has the name. */
RM_API rm_status rm_site_add(rm_connection *connection, const rm_site *site);
/** Replaces the definition. */
RM_API rm_status rm_site_alter(rm_connection *connection, const rm_site *site);
/** Refuses (RM_ILLEGAL_STATE) a site that a set names, or that may have taken unconfirmed messages. */
RM_API rm_status rm_site_remove(rm_connection *connection, const char *name);

/* Pauses or resumes forwarding to a site, or in one commit to all the sites of a set. */
RM_API rm_status rm_site_pause(rm_connection *connection, const char *site_or_set);
RM_API rm_status rm_site_resume(rm_connection *connection, const char *site_or_set);

/* Each visitor borrows its item, and may call the library. Any status but RM_OK ends the listing and is
 * returned. A listing takes one name, or NULL for all in the byte order of their names. */
typedef rm_status (*rm_site_visitor)(const rm_site *site, void *context);
RM_API rm_status rm_site_list(rm_connection *connection, const char *name, rm_site_visitor visit,
                              void *context);

/** Creates or replaces a set. @p sites ends with NULL. */
RM_API rm_status rm_site_set_define(rm_connection *connection, const char *set, const char *const *sites);
/** Removes a set, and leaves its sites as they are. */
RM_API rm_status rm_site_set_remove(rm_connection *connection, const char *set);
typedef rm_status (*rm_site_set_visitor)(const char *set, const char *const *sites, void *context);
/** Visits the set called @p set, or with NULL every set. */
RM_API rm_status rm_site_set_list(rm_connection *connection, const char *set, rm_site_set_visitor visit,
                                  void *context);

typedef struct rm_destination {
    char site[RM_MAX_SITE_NAME_BYTES + 1]; /**< or a set, which stands for each of its sites */
    char queue[RM_MAX_QUEUE_NAME_BYTES + 1];
    int weight;
} rm_destination;

/** Reads what rm_queue_options.forward_to says: `[POLICY:]SITE[=WEIGHT]/QUEUE[,SITE[=WEIGHT]/QUEUE]...`
 *  RM_INVALID names what is wrong with it, or says that it has more than @p capacity destinations. */
RM_API rm_status rm_destinations_parse(const char *forward_to, rm_policy *out_policy, rm_destination *out,
                                       size_t capacity, size_t *out_count);

typedef struct rm_forward {
    rm_policy policy;
    size_t destination_count;
    rm_destination destinations[RM_MAX_DESTINATIONS];
} rm_forward;

/** As rm_destinations_parse(), for up to RM_MAX_DESTINATIONS. */
RM_API rm_status rm_forward_parse(const char *forward_to, rm_forward *out);

typedef enum rm_link_state {
    RM_LINK_UNATTENDED = 0, /**< no `rmd` is working on it */
    RM_LINK_UP = 1,
    RM_LINK_PAUSED = 2,
    RM_LINK_HELD = 3,   /**< the site refuses messages for now, or is not defined */
    RM_LINK_DOWN = 4,   /**< no endpoint answers */
    RM_LINK_STOPPED = 5 /**< the two ends disagree about the past; see rm_link_resolve() */
} rm_link_state;

/** "unattended", "up" and so on. Never NULL. */
RM_API const char *rm_link_state_name(rm_link_state state);

/** The way from one transfer queue to one site. Text is never NULL, and may come from the peer. */
typedef struct rm_link {
    const char *queue, *site;
    const char *remote_queue; /**< "" if the queue no longer names the site */
    rm_link_state state;
    const char *reason; /**< why it is not up, and what to do */
    const char *last_error;
    int64_t state_age_ms; /**< since the state or the reason changed; -1 if it never ran */
    const char *endpoint; /**< the last that answered */
    int endpoints_down;
    const char *daemon;  /**< the `rmd` at work on it */
    int64_t backlog;     /**< the transfer queue's depth, which all its links share */
    int64_t unconfirmed; /**< of those, bound to this site and not yet acknowledged */
    int64_t delivered;   /**< acknowledged since the link began */
} rm_link;

typedef rm_status (*rm_link_visitor)(const rm_link *link, void *context);
/** Visits the links to a site, to the sites of a set, or with NULL to all. */
RM_API rm_status rm_link_list(rm_connection *connection, const char *site_or_set, rm_link_visitor visit,
                              void *context);

typedef enum rm_resolution {
    /* For a stopped link. */
    RM_RESOLUTION_RESEND = 1,    /**< send the unconfirmed messages again, though the site may have them */
    RM_RESOLUTION_DELIVERED = 2, /**< the site has them: forget them here */
    RM_RESOLUTION_COMPARE = 3,   /**< ask the site what it has, and stop again if it cannot tell */
    /* For a link that is not up, whose site is gone for good. */
    RM_RESOLUTION_REROUTE = 4, /**< let them go to another site, though this one may have them */
    RM_RESOLUTION_GIVE_UP = 5  /**< delete them */
} rm_resolution;

/** Starts a link afresh; RM_ILLEGAL_STATE if its state does not allow that. When `rmd` next reaches the site,
 * it first drops from the transfer queue what the site says that it has had. */
RM_API rm_status rm_link_resolve(rm_connection *connection, const char *queue, const char *site,
                                 rm_resolution resolution);

#define RM_UNKNOWN_COUNT (-1)

/** What `rmd` found after the last rm_link_resolve(). */
typedef struct rm_link_comparison {
    size_t size;
    int64_t dropped;      /**< messages that were here again, though the site had them */
    int64_t unknown_here; /**< that the site has had, and of which this store has no trace */
    /** Messages that the site had confirmed and no longer knows, or RM_UNKNOWN_COUNT. They are those after
     *  `last_there`, up to `last_confirmed`. */
    int64_t lost;
    char last_there[64], last_confirmed[64]; /**< message ids, or "" */
} rm_link_comparison;

#define RM_LINK_COMPARISON_INIT                                    \
    {                                                              \
        sizeof(rm_link_comparison), 0, 0, RM_UNKNOWN_COUNT, "", "" \
    }

/** RM_NO_MESSAGE until `rmd` has reached the site; RM_ILLEGAL_STATE, with the reason, if the link is stopped.
 */
RM_API rm_status rm_link_get_comparison(rm_connection *connection, const char *queue, const char *site,
                                        rm_link_comparison *out);

/** A link as its receiving end sees it. */
typedef struct rm_inbound {
    const char *user;
    const char *source_queue; /**< "" from another product */
    int64_t received;
    int64_t silent_ms; /**< since its last batch or heartbeat */
    bool silent;       /**< for longer than the sender's timeout */
} rm_inbound;

typedef rm_status (*rm_inbound_visitor)(const rm_inbound *inbound, void *context);
/** Visits the links that arrive at this store. */
RM_API rm_status rm_inbound_list(rm_connection *connection, rm_inbound_visitor visit, void *context);

RM_END_DECLS

#endif
