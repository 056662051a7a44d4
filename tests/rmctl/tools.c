#include "rmctl/tools.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SCREEN_BYTES 65536

const char *expect_exit(const char *file, int line, fx_result result, int status, const char *error_part)
{
    if (result.status != status || strstr(result.err, error_part) == NULL)
        test_fail(file, line, "expected exit status %d and '%s', but got %d and: %s%.500s", status,
                  error_part, result.status, result.err, result.out);
    return result.out;
}

fx_result on_terminal(const char *typed, const char *script, const char *argument)
{
    char *screen = fx_alloc(SCREEN_BYTES);
    size_t size = 0;
    ssize_t more;
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

    RM_EXPECT(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    const char *path = fx_format("%s", ptsname(master));
    int keeper = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    RM_EXPECT(keeper >= 0);
    RM_EXPECT_INT(write(master, typed, strlen(typed)), strlen(typed));
    fx_process *process =
        fx_start(FX_ARGV("bash", "-c", fx_format("exec <%s >%s 2>&1; echo >&2 -n .; %s", path, path, script),
                         fx_build_path("rmctl"), argument));

    /* Once the script has the terminal open, reading ends when the script does. */
    RM_EXPECT_INT(read(master, screen, 1), 1);
    RM_WAIT_UNTIL(screen[0] == '.' || (read(master, screen, 1) == 1 && screen[0] == '.'));
    close(keeper);
    while ((more = read(master, screen + size, SCREEN_BYTES - 1 - size)) > 0)
        size += (size_t)more;
    screen[size] = '\0';
    int status = fx_wait(process);
    close(master);
    return (fx_result){status, screen, screen, size};
}

static void release_json(void *value)
{
    json_decref(value);
}

json_t *parse_lines(const char *text)
{
    json_t *rows = fx_defer(release_json, json_array());

    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        json_t *row = json_loadb(text, length, JSON_ALLOW_NUL, NULL);

        if (!json_is_object(row) || text[length] != '\n')
            RM_ABORT("not a line with one JSON object: %.200s", text);
        json_array_append_new(rows, row);
        text += length + 1;
    }
    return rows;
}

json_t *field(json_t *rows, size_t index, const char *key)
{
    json_t *object = json_array_get(rows, index);

    for (const char *dot; (dot = strchr(key, '.')) != NULL; key = dot + 1)
        object = json_object_getn(object, key, (size_t)(dot - key));
    return json_object_get(object, key);
}

const char *text_field(json_t *rows, size_t index, const char *key)
{
    return json_string_value(field(rows, index, key));
}

int64_t number_field(json_t *rows, size_t index, const char *key)
{
    if (!json_is_integer(field(rows, index, key)))
        RM_ABORT("row %zu has no number '%s'", index, key);
    return json_integer_value(field(rows, index, key));
}

const char *numbered_lines(int first, int last)
{
    char *text = fx_alloc((size_t)(last - first + 1) * 12 + 1);
    size_t size = 0;

    for (int number = first; number <= last; number++)
        size += (size_t)sprintf(text + size, "%d\n", number);
    return text;
}

const char *send_for_id(const char *queue, const char *text)
{
    return text_field(parse_lines(RUN("send", queue, text, "--json")), 0, "id");
}

void kill_messages(const char *queue)
{
    fx_process *consumer =
        fx_start_rmctl("consume", queue, "--", "sh", "-c", "echo card declined >&2; exit 65");

    RM_WAIT_UNTIL(fx_depth(queue) == 0);
    stop_consumer(consumer);
}

void stop_consumer(fx_process *consumer)
{
    fx_signal(consumer, SIGTERM);
    RM_EXPECT_INT(fx_wait(consumer), 0);
}

bool is_gone(long pid)
{
    char path[64];
    char state = 'Z';

    (void)snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return true;
    bool read = fscanf(file, "%*d %*s %c", &state) == 1;
    (void)fclose(file);
    return !read || state == 'Z';
}

void expect_undelivered(const char *queue, int first, int last)
{
    json_t *messages = parse_lines(RUN("receive", queue, "--all", "--json"));

    RM_EXPECT_INT(json_array_size(messages), last - first + 1);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        RM_EXPECT_TEXT(text_field(messages, i, "text"), fx_format("%d", first + (int)i));
        RM_EXPECT(!json_is_true(field(messages, i, "redelivered")));
    }
}
