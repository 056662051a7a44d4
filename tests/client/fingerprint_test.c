/* A deduplication key that comes again with other content. */
#include <stdio.h>

#include "support/shorthand.h"

/* Commits @p count messages under the keys "0", "1" and so on. */
static rm_status commit_keyed(const char *queue, int count, int64_t fingerprint)
{
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    rm_send_options options = RM_SEND_OPTIONS_INIT;
    options.dedup_fingerprint = fingerprint;
    for (int i = 0; i < count; i++) {
        options.dedup_key = fx_format("%d", i);
        RM_EXPECT_OK(rm_sender_send_with(sender, new_text("pay"), &options));
    }
    return rm_session_commit(session);
}

/* Many keys are written by another statement than a few. */
RM_TEST(a_key_that_comes_with_another_fingerprint_fails_its_whole_commit)
{
    for (int count = 1; count <= 20; count += 19) {
        const char *queue = fx_queue();
        RM_EXPECT_OK(commit_keyed(queue, count, INT64_MAX));
        RM_EXPECT_OK(commit_keyed(queue, count, INT64_MAX));
        RM_EXPECT_OK(commit_keyed(queue, count, 0));
        RM_EXPECT_ERROR(commit_keyed(queue, count + 1, INT64_MAX - 1), RM_EXISTS, "another message");
        RM_EXPECT_INT(fx_depth(queue), count);
    }
}

RM_TEST(an_export_carries_the_fingerprints_of_keys)
{
    const char *queue = fx_queue();
    rm_export_options options = RM_EXPORT_OPTIONS_INIT;
    FILE *file = tmpfile();
    options.queue = queue;
    options.messages = true;
    RM_EXPECT_OK(commit_keyed(queue, 1, 7));
    RM_EXPECT_OK(rm_admin_export(fx_connection(), file, &options, NULL));
    RM_EXPECT_OK(rm_queue_delete(fx_connection(), queue, true));
    rewind(file);
    RM_EXPECT_OK(rm_admin_import(fx_connection(), file, NULL, NULL));
    RM_EXPECT_INT(fclose(file), 0);
    RM_EXPECT_OK(commit_keyed(queue, 1, 7));
    RM_EXPECT_STATUS(commit_keyed(queue, 1, 8), RM_EXISTS);
}
