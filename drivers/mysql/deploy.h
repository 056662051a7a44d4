#ifndef RMI_MYSQL_DEPLOY_H
#define RMI_MYSQL_DEPLOY_H

#include "store/deployment.h"

extern const rmi_deployment rmi_mysql_deployment;

#endif
