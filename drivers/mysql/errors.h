/* What the server's errors mean. */
#ifndef RMI_MYSQL_ERRORS_H
#define RMI_MYSQL_ERRORS_H

#include "store/driver.h"

rm_status rmi_mysql_classify(const char *sqlstate, long native, const char *text);

#endif
