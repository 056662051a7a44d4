check_PROGRAMS += %D%/run
tests_format_run_LDADD = $(TEST_LIBS)
tests_format_run_SOURCES = %D%/format_test.c %D%/migration_test.c %D%/stored.h tests/restore/tools.c
EXTRA_DIST += %D%/write %D%/1
