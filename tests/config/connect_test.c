/* Each form of URL reaches a real database. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/fixture.h"

/* A message sent through @p url arrives through the usual URL. */
static rm_connection *expect_reaches_store(const char *url)
{
    const char *queue = fx_queue();
    rm_connection *connection = fx_connect(url);
    rm_session *session = NULL;
    RM_EXPECT_OK(rm_session_open(connection, RM_AUTO_ACKNOWLEDGE, &session));
    fx_send(fx_sender(session, queue), "through");
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(fx_session(RM_AUTO_ACKNOWLEDGE), queue)), "through");
    if (fx_database()->server)
        RM_EXPECT_LACKS(rm_connection_get_name(connection), fx_default_store()->password);
    return connection;
}

static rm_status try_open(const char *url)
{
    rm_connection *connection = NULL;
    rm_status status = rm_connection_open(fx_url_with(url, "reconnect_timeout=0"), &connection);
    if (status == RM_OK)
        rm_connection_free(connection);
    return status;
}

/* @p login is "" or ends with '@'. */
static const char *url_of(const char *scheme, const char *login, const char *hosts, const char *settings)
{
    const char *path = strchr(strchr(fx_url(), '@'), '/');
    return fx_url_with(fx_format("%s://%s%s%s", scheme, login, hosts, path), settings);
}

static const char *usual_login(void)
{
    return fx_format("rm_application:%s@", fx_default_store()->password);
}

static const char *url_at(const char *host, const char *settings)
{
    return url_of(fx_database()->name, usual_login(),
                  fx_format("%s:%d", host, fx_default_store()->server_port), settings);
}

static const char *url_as(const char *login, const char *settings)
{
    return url_of(fx_database()->name, login, fx_format("127.0.0.1:%d", fx_default_store()->server_port),
                  settings);
}

/* Asks the server about one of the connection's own links. */
static bool ask(rm_connection *connection, const char *on_postgresql, const char *on_mysql)
{
    rm_session *session = NULL;
    SQLHDBC handle = NULL;
    RM_EXPECT_OK(rm_session_open(connection, RM_TRANSACTED, &session));
    RM_EXPECT_OK(rm_session_odbc(session, &handle));
    bool yes =
        fx_sql_int(handle, "SELECT count(*) FROM %s", fx_on("postgresql") ? on_postgresql : on_mysql) == 1;
    rm_session_free(session);
    return yes;
}

static bool is_encrypted(rm_connection *connection)
{
    return ask(
        connection, "pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl",
        fx_format("%s_schema.session_status WHERE variable_name = 'Ssl_cipher' AND variable_value <> ''",
                  fx_on_mysql_itself() ? "performance" : "information"));
}

static bool is_on_socket(rm_connection *connection)
{
    return ask(connection, "pg_stat_activity WHERE pid = pg_backend_pid() AND client_port = -1",
               "information_schema.processlist WHERE id = connection_id() AND host = 'localhost'");
}

static const char *encoded(const char *text)
{
    const char *result = "";
    for (; *text != '\0'; text++)
        result = fx_format("%s%%%02X", result, (unsigned char)*text);
    return result;
}

RM_TEST(a_name_in_rm_ini_reaches_its_store)
{
    setenv("RM_CONFIG", fx_write_file("rm.ini", fx_format("[Shop]\r\nURL = %s\r\n", fx_url())), 1);
    expect_reaches_store("shop");
}

RM_TEST(an_odbc_string_and_a_data_source_reach_the_store)
{
    RM_ONLY_IF(fx_database()->durable);
    const fx_store *store = fx_default_store();
    const char *login =
        fx_format("Port = %d\nUID = rm_application\nUsername = rm_application\nPassword = %s\n",
                  store->server_port, store->database->server ? store->password : "");
    const char *source =
        fx_on("postgresql") ? "Driver = PostgreSQL Unicode\nServername = 127.0.0.1\nDatabase = rm"
        : fx_on("mysql")
            ? fx_format("Driver = %s\nServer = 127.0.0.1\nDatabase = %s",
                        fx_on_mysql_itself() ? "MySQL ODBC Unicode Driver" : "MariaDB Unicode", store->name)
            : fx_format("Driver = SQLite3\nDatabase = %s", store->name);
    setenv("ODBCINI", fx_write_file(".odbc.ini", fx_format("[shop]\n%s\n%s", source, login)), 1);

    const char *settings = fx_on("postgresql") ? fx_format("?schema=%s", store->name) : "";
    expect_reaches_store(fx_format("odbc:%s%s", store->odbc, settings));
    expect_reaches_store(fx_format("odbc:DSN=shop%s", settings));
}

RM_TEST(a_file_name_may_hold_punctuation_and_japanese)
{
    RM_ONLY_IF(fx_on("sqlite"));
    const char *name = "注文 {a}=100%?.db";
    RM_EXPECT_OK(rm_queue_create(fx_connect(fx_format("sqlite:%s", encoded(name))), "orders", NULL));
    RM_EXPECT(access(name, F_OK) == 0);

    /* Either way, it must not become the file "a". */
    if (try_open("sqlite:a;b.db") == RM_OK)
        RM_EXPECT(access("a;b.db", F_OK) == 0);
    else
        RM_EXPECT_CONTAINS(rm_last_error(), "';'");
    RM_EXPECT(access("a", F_OK) != 0);
}

RM_TEST(the_other_spelling_of_the_scheme_and_a_host_name_work)
{
    RM_ONLY_IF(fx_database()->server);
    const char *port = fx_format("port=%d", fx_default_store()->server_port);
    const char *url = url_of(fx_on("mysql") ? "mariadb" : "postgres", usual_login(), "localhost", port);
    RM_EXPECT(!is_on_socket(expect_reaches_store(url)));
}

RM_TEST(an_ipv6_address_works)
{
    RM_ONLY_IF(fx_database()->server && access("/proc/net/if_inet6", R_OK) == 0);
    RM_ONLY_IF(strstr(fx_read_file("/proc/net/if_inet6", NULL), "00000000000000000000000000000001 ") != NULL);
    if (fx_on_mysql_itself())
        RM_EXPECT_ERROR(try_open(url_at("[::1]", "")), RM_BAD_SETUP, "give a host name");
    else
        expect_reaches_store(url_at("[::1]", ""));
}

RM_TEST(a_unix_socket_works)
{
    RM_ONLY_IF(fx_database()->server);
    const char *socket = encoded(fx_default_store()->socket);
    RM_EXPECT(is_on_socket(expect_reaches_store(url_at(socket, ""))));
    const char *settings = fx_format("host=%s&port=%d", socket, fx_default_store()->server_port);
    RM_EXPECT(is_on_socket(expect_reaches_store(url_of(fx_database()->name, usual_login(), "", settings))));
}

RM_TEST(a_host_that_is_down_is_passed_over)
{
    RM_ONLY_IF(fx_database()->server);
    expect_reaches_store(url_at(fx_format("127.0.0.1:%d,127.0.0.1", fx_free_port()), "waive=replication"));
}

RM_TEST(a_password_may_hold_any_punctuation)
{
    RM_ONLY_IF(fx_database()->server);
    const char *user = fx_unique("user"), *password = "{a};b}} c='d'\"@:/?&#%41+\\é";
    if (fx_on("postgresql")) {
        fx_sql(NULL,
               "DO $do$ BEGIN EXECUTE format('CREATE ROLE %s LOGIN IN ROLE rm_application PASSWORD %%L', "
               "$pw$%s$pw$); END $do$",
               user, password);
    } else {
        fx_sql(NULL, "CREATE USER %s IDENTIFIED BY '{a};b}} c=''d''\"@:/?&#%%41+\\\\é'", user);
        fx_sql(NULL, "GRANT ALL ON %s.* TO %s", fx_default_store()->name, user);
    }
    expect_reaches_store(url_as(fx_format("%s:%s@", user, encoded(password)), ""));
    fx_write_file("password", fx_format("%s\r\n", password));
    expect_reaches_store(url_as(fx_format("%s@", user), "password_file=password"));
}

RM_TEST(pgpass_supplies_a_missing_password)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *store = fx_default_store();
    const char *url = url_as("rm_application@", "");
    RM_EXPECT_ERROR(try_open(url), RM_DENIED, "password");
    const char *line = fx_format("127.0.0.1:%d:rm:rm_application:%s\n", store->server_port, store->password);
    const char *path = fx_write_file(".pgpass", line);
    expect_reaches_store(url);

    RM_EXPECT(rename(path, "elsewhere") == 0);
    fx_result result = fx_run(
        NULL, FX_ARGV("env", "PGPASSFILE=elsewhere", fx_build_path("rmctl"), "--url", url, "queue", "list"));
    RM_EXPECT_INT(result.status, 0);
}

RM_TEST(a_wrong_password_is_denied_and_not_repeated)
{
    RM_ONLY_IF(fx_database()->server);
    const char *const urls[] = {
        url_as("rm_application:hunter2@", ""),
        url_as("rm_application@", "password=hunter2"),
        fx_format("odbc:%s?password=hunter2", fx_default_store()->odbc),
    };
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++) {
        RM_EXPECT_ERROR(try_open(urls[i]), RM_DENIED, "127.0.0.1");
        RM_EXPECT_LACKS(rm_last_error(), "hunter2");
        RM_EXPECT_LACKS(rm_last_error(), fx_default_store()->password);
    }
}

static const char *trusting(const char *mode, const char *authority)
{
    return fx_format("sslmode=%s&sslrootcert=%s", mode, encoded(authority));
}

RM_TEST(tls_follows_sslmode)
{
    RM_ONLY_IF(fx_database()->server);
    const char *authority = fx_default_store()->ca_file;
    RM_EXPECT(!is_encrypted(expect_reaches_store(url_at("127.0.0.1", "sslmode=disable"))));
    RM_EXPECT(is_encrypted(expect_reaches_store(url_at("127.0.0.1", "sslmode=require"))));
    RM_EXPECT(is_encrypted(expect_reaches_store(url_at("127.0.0.1", trusting("verify-ca", authority)))));
    RM_EXPECT(is_encrypted(expect_reaches_store(url_at("127.0.0.1", trusting("verify-full", authority)))));
}

RM_TEST(libpqs_environment_never_yields_weaker_tls_than_it_asks_for)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *store = fx_default_store();
    const char *url = url_at("127.0.0.1", ""),
               *odbc = fx_format("odbc:%s?schema=%s", store->odbc, store->name);
    RM_EXPECT(!is_encrypted(fx_connect(url)));
    setenv("PGSSLMODE", "verify-full", 1);
    RM_EXPECT_ERROR(try_open(url), RM_BAD_SETUP, "certificate");
    RM_EXPECT_ERROR(try_open(odbc), RM_BAD_SETUP, "certificate");
    setenv("PGSSLROOTCERT", store->ca_file, 1);
    RM_EXPECT(is_encrypted(fx_connect(url)));
    unsetenv("PGSSLROOTCERT");
    unsetenv("PGSSLMODE");
    setenv("PGSERVICEFILE", fx_write_file("services", "[safe]\nsslmode=require\n"), 1);
    RM_EXPECT(is_encrypted(fx_connect(url_at("127.0.0.1", "service=safe"))));
    RM_EXPECT(is_encrypted(fx_connect(url_at("127.0.0.1", "channel_binding=require"))));
}

RM_TEST(sslrootcert_may_name_the_systems_authorities)
{
    RM_ONLY_IF(fx_database()->server);
    RM_EXPECT_ERROR(try_open(url_at("127.0.0.1", "sslrootcert=system")), RM_BAD_SETUP, "certificate");
    setenv("SSL_CERT_FILE", fx_default_store()->ca_file, 1);
    RM_EXPECT(is_encrypted(fx_connect(url_at("127.0.0.1", "sslrootcert=system"))));
}

RM_TEST(libpqs_parameters_and_environment_reach_the_server)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *store = fx_default_store();
    rm_connection *connection = expect_reaches_store(
        url_at("db.invalid", "hostaddr=127.0.0.1&application_name=a@b%27%7D&connect_timeout=10&keepalives=1&"
                             "target_session_attrs=read-write&options=-c%20work_mem%3D77kB"));
    RM_EXPECT(ask(connection,
                  "pg_settings WHERE name = 'work_mem' AND setting = '77' AND "
                  "current_setting('application_name') = 'a@b' || chr(39) || chr(125)",
                  ""));
    RM_EXPECT_ERROR(try_open(url_at("127.0.0.1", "gssencmode=maybe")), RM_BAD_SETUP, "maybe");
    RM_EXPECT_ERROR(try_open(url_at("127.0.0.1", "options=-c%20colour%3Dred")), RM_BAD_SETUP, "colour");

    const char *const variables[][2] = {{"PGHOST", "127.0.0.1"},
                                        {"PGPORT", fx_format("%d", store->server_port)},
                                        {"PGUSER", "rm_application"},
                                        {"PGPASSWORD", store->password},
                                        {"PGDATABASE", "rm"}};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        setenv(variables[i][0], variables[i][1], 1);
    RM_EXPECT(!is_on_socket(expect_reaches_store(fx_format("postgresql://?schema=%s", store->name))));
}

static void expect_distrusted(const char *url)
{
    RM_EXPECT_STATUS(try_open(url), RM_BAD_SETUP);
    if (strstr(rm_last_error(), "Hostname verification") == NULL)
        RM_EXPECT_CONTAINS(rm_last_error(), "certificate");
}

RM_TEST(a_certificate_of_another_authority_or_host_is_refused)
{
    RM_ONLY_IF(fx_database()->server);
    fx_result made = fx_run(NULL, FX_ARGV("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                                          "/CN=Another CA", "-keyout", "other.key", "-out", "other.crt"));
    RM_EXPECT_INT(made.status, 0);
    expect_distrusted(url_at("127.0.0.1", trusting("verify-ca", "other.crt")));
    expect_distrusted(url_at("127.0.0.1", trusting("verify-full", "other.crt")));
    expect_distrusted(url_at("localhost", trusting("verify-full", fx_default_store()->ca_file)));
}

RM_TEST(verify_ca_takes_a_certificate_for_another_name)
{
    RM_ONLY_IF(fx_database()->server);
    const char *url = url_at("127.1", trusting("verify-ca", fx_default_store()->ca_file));
    /* MariaDB's newest client library checks both or neither. */
    if (getenv("RM_TEST_CONNECTOR") != NULL)
        expect_distrusted(url);
    else
        RM_EXPECT(is_encrypted(expect_reaches_store(url)));
}

RM_TEST(a_host_not_known_as_loopback_needs_verified_tls_unless_waived)
{
    RM_ONLY_IF(fx_database()->server);
    /* The resolver reads this as 127.0.0.1, and the library takes it for a name. */
    const char *host = "127.1";
    expect_distrusted(url_at(host, ""));
    RM_EXPECT(is_encrypted(expect_reaches_store(url_at(host, "sslmode=require"))));
}

RM_TEST(a_server_without_tls_is_refused_where_tls_is_required)
{
    RM_ONLY_IF(fx_database()->server);
    const char *const modes[] = {"prefer", "require", "verify-ca", "verify-full"};
    const char *errors[4];
    setenv("RM_SERVERS_TLS", "off", 1);
    fx_server_restart();
    for (size_t i = 0; i < 4; i++) {
        rm_status status = try_open(url_at("127.0.0.1", trusting(modes[i], fx_default_store()->ca_file)));
        errors[i] = status == RM_OK ? NULL : fx_format("%s", rm_last_error());
    }
    unsetenv("RM_SERVERS_TLS");
    fx_server_restart();

    RM_EXPECT_TEXT(errors[0], NULL);
    for (size_t i = 1; i < 4; i++)
        RM_EXPECT_CONTAINS(errors[i], "SSL");
}

RM_TEST(a_missing_driver_is_named)
{
    RM_ONLY_IF(fx_database()->durable);
    RM_EXPECT_ERROR(try_open(fx_url_with(fx_url(), "odbc_driver=NoSuchDriver")), RM_BAD_SETUP,
                    "NoSuchDriver");
}
