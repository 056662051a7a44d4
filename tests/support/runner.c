/* The main function of every suite: CUnit keeps the registry and the score, and each test gets a process. */
#include "support/runner.h"

#include <CUnit/CUnit.h>
#include <ftw.h>
#include <getopt.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/fixture.h"

#define WATCHDOG_SECONDS 90
#define SHOWN_ERROR_BYTES 6000

static test_case *tests, **tests_end = &tests;
static test_case *next_to_run;
static _Atomic int64_t *deadline_ms; /* shared with the test's process */
static sigset_t awaited_signals;
static bool no_fork, interrupted;
static unsigned skipped;

#define LEAK_OPTIONS "print_suppressions=0:suppressions='" TEST_SOURCE_DIR "/tests/support/leaks.supp'"

/* LeakSanitizer looks for this name. The programs that tests run get the same through the environment. */
__attribute__((visibility("default"))) const char *__lsan_default_options(void);
const char *__lsan_default_options(void)
{
    return LEAK_OPTIONS;
}

void test_register(test_case *test)
{
    *tests_end = test;
    tests_end = &test->next;
}

void test_allow_seconds(int seconds)
{
    if (deadline_ms != NULL)
        *deadline_ms = test_now_ms() + (int64_t)seconds * 1000;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_tree(const char *folder)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void run_here(const test_case *test)
{
    /* The user's own rm.ini and .pgpass stay out of it. */
    const char *folder = test_variable(TEST_FOLDER);
    RM_EXPECT(chdir(folder) == 0 && setenv("HOME", folder, 1) == 0);
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("RM_CONFIG");
    unsetenv("RM_URL");
    if (test->needs_database)
        fx_begin_database_test();
    test->run();
    fx_release_all();
}

/* Returns the wait status. The process stays unreaped until its group is dead, so the id is still ours. */
static int await_test(pid_t pid)
{
    for (;;) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == pid)
            break;
        if (test_now_ms() > *deadline_ms) {
            fprintf(stderr, "the test hangs, and the watchdog ends it\n");
            break;
        }
        int signal = sigtimedwait(&awaited_signals, NULL, &(struct timespec){.tv_nsec = 200000000});
        if (signal > 0 && signal != SIGCHLD) {
            interrupted = true;
            break;
        }
    }
    kill(-pid, SIGKILL);
    int status = 0;
    waitpid(pid, &status, 0);
    return status;
}

static int run_in_process(const test_case *test)
{
    test_allow_seconds(WATCHDOG_SECONDS);
    pid_t pid = fork();
    RM_EXPECT(pid >= 0);
    setpgid(pid, 0);
    if (pid == 0) {
        unsigned failures = CU_get_number_of_failures();
        sigprocmask(SIG_UNBLOCK, &awaited_signals, NULL);
        run_here(test);
        RM_EXPECT_INT(CU_get_number_of_failures(), failures);
        exit(EXIT_SUCCESS);
    }
    int status = await_test(pid);
    if (WIFSIGNALED(status))
        fprintf(stderr, "the test ended by signal: %s\n", strsignal(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* MariaDB's client library takes a server's error, with an account such as 'a'@'%' in it, for a format. A
 * sanitizer remarks on that, and it is no finding in our code. */
static bool has_finding(const char *errors)
{
    static const char remark[] = "Sanitizer: WARNING: unexpected format specifier in printf interceptor: %'";
    for (const char *at = errors; (at = strstr(at, "Sanitizer:")) != NULL; at++)
        if (strncmp(at, remark, strlen(remark)) != 0)
            return true;
    return strstr(errors, ": runtime error: ") != NULL;
}

/* A child that was killed cannot report through its status, so its sanitizer's words are looked for. */
static bool check_children(bool passed)
{
    glob_t found = {0};
    bool clean = true;
    glob(fx_path(".process-*.err"), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *errors = fx_read_file(found.gl_pathv[i], NULL);
        bool reported = has_finding(errors);
        if (reported || (!passed && errors[0] != '\0'))
            fprintf(stderr, "--- from a child process:\n%.*s\n", SHOWN_ERROR_BYTES, errors);
        clean = clean && !reported;
    }
    globfree(&found);
    return passed && clean;
}

static void restart_crashed_servers(void)
{
    for (const char *const *name = FX_ARGV("postgresql", "mysql"); *name != NULL; name++)
        if (access(fx_path(fx_format(TEST_CRASH_MARK "-%s", *name)), F_OK) == 0)
            fx_server_control("restart", *name);
}

static void run_next(void)
{
    const test_case *test = next_to_run;
    next_to_run = test->next;
    if (interrupted) {
        skipped++;
        return;
    }
    char *folder = fx_format("%s/XXXXXX", test_variable(TEST_RUN_FOLDER));
    RM_EXPECT(mkdtemp(folder) != NULL && setenv(TEST_FOLDER, folder, 1) == 0);

    int64_t began = test_now_ms();
    int status = EXIT_SUCCESS;
    if (no_fork)
        run_here(test);
    else
        status = run_in_process(test);
    bool passed = check_children(status == EXIT_SUCCESS || status == TEST_SKIPPED_STATUS);
    bool applies = !passed || status != TEST_SKIPPED_STATUS;
    skipped += !applies;
    CU_ASSERT(passed);
    printf("%s %s: %s (%.2f s)\n",
           !passed   ? "FAIL"
           : applies ? "ok  "
                     : "n/a ",
           test->needs_database ? fx_database()->name : "unit", test->name,
           (double)(test_now_ms() - began) / 1000);

    restart_crashed_servers();
    remove_tree(test_variable(TEST_FOLDER));
    fx_release_all();
}

static int run_child(const char *name, const char *argument)
{
    const test_case *child = NULL;
    for (const test_case *test = tests; test != NULL; test = test->next) {
        if (test->run_child == NULL || strcmp(test->name, name) != 0)
            continue;
        if (child != NULL)
            RM_ABORT("%s and %s both have a child called %s", child->file, test->file, name);
        child = test;
    }
    RM_EXPECT(child != NULL);
    child->run_child(argument);
    fx_release_all();
    return EXIT_SUCCESS;
}

static bool is_chosen(const test_case *test, const char *on, char *const *filters)
{
    if (test->run == NULL || (on != NULL && test->needs_database == (strcmp(on, "unit") == 0)))
        return false;
    for (char *const *filter = filters; *filter != NULL; filter++)
        if (strstr(test->name, *filter) != NULL || strcmp(basename(test->file), *filter) == 0)
            return true;
    return filters[0] == NULL;
}

static void keep_chosen(const char *on, char *const *filters)
{
    for (test_case **link = &tests; *link != NULL;) {
        if (is_chosen(*link, on, filters))
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
}

static int run_all(void)
{
    const char *temporary = getenv("TMPDIR");
    char *folder = fx_format("%s/rmsg-test-XXXXXX", temporary != NULL ? temporary : "/tmp");
    RM_EXPECT(mkdtemp(folder) != NULL && setenv(TEST_RUN_FOLDER, folder, 1) == 0);
    deadline_ms = mmap(NULL, sizeof *deadline_ms, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    RM_EXPECT(deadline_ms != MAP_FAILED);
    sigemptyset(&awaited_signals);
    sigaddset(&awaited_signals, SIGCHLD);
    sigaddset(&awaited_signals, SIGINT);
    sigaddset(&awaited_signals, SIGTERM);
    if (!no_fork)
        sigprocmask(SIG_BLOCK, &awaited_signals, NULL);

    RM_EXPECT(CU_initialize_registry() == CUE_SUCCESS);
    CU_pSuite suite = CU_add_suite("rmsg", NULL, NULL);
    for (const test_case *test = tests; test != NULL; test = test->next)
        RM_EXPECT(CU_add_test(suite, test->name, run_next) != NULL);
    next_to_run = tests;
    CU_run_all_tests();
    unsigned failed = CU_get_number_of_tests_failed();
    printf("%u passed, %u failed", CU_get_number_of_tests_run() - failed - skipped, failed);
    if (skipped > 0)
        printf(", %u skipped", skipped);
    putchar('\n');

    CU_cleanup_registry();
    remove_tree(test_variable(TEST_RUN_FOLDER));
    fx_release_all();
    return failed > 0 || interrupted ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 4 && strcmp(argv[1], "--child") == 0)
        return run_child(argv[2], argv[3]);

    static const struct option options[] = {{"on", required_argument, NULL, 'o'},
                                            {"list", no_argument, NULL, 'l'},
                                            {"no-fork", no_argument, NULL, 'n'},
                                            {0}};
    const char *on = NULL;
    bool list = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?') {
            fprintf(stderr,
                    "usage: %s [--on unit|sqlite|memory|postgresql|mysql] [--list] [--no-fork] "
                    "[PART_OF_NAME | FILE.c]...\n",
                    argv[0]);
            return 2;
        }
        on = option == 'o' ? optarg : on;
        list = list || option == 'l';
        no_fork = no_fork || option == 'n';
    }
    setenv(TEST_DATABASE, on == NULL || strcmp(on, "unit") == 0 ? "sqlite" : on, 1);
    setenv("LSAN_OPTIONS", LEAK_OPTIONS, 0);
    fx_database();
    keep_chosen(on, argv + optind);
    if (tests == NULL && optind < argc) {
        fprintf(stderr, "no test has such a name\n");
        return 2;
    }
    if (!list)
        return run_all();
    for (const test_case *test = tests; test != NULL; test = test->next)
        puts(test->name);
    return EXIT_SUCCESS;
}
