check_PROGRAMS += %D%/run
tests_server_run_LDADD = $(TEST_LIBS)
tests_server_run_SOURCES = \
	%D%/application_sql_test.c
