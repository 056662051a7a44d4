#ifndef RMI_POSTGRESQL_DEPLOY_H
#define RMI_POSTGRESQL_DEPLOY_H

#include "store/deployment.h"

extern const rmi_deployment rmi_postgresql_deployment;

#endif
