#!/bin/sh
# Creates or upgrades Temporal's schemas, then Forge's namespace and search attributes. Safe to run again.
set -eu

sql() {
    database=$1
    shift
    temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u forge --db "$database" "$@"
}

for pair in temporal:temporal temporal_visibility:visibility; do
    name=${pair%:*}
    sql "$name" create
    upgrade="update-schema -d /etc/temporal/schema/postgresql/v12/${pair#*:}/versioned"
    # Only a new database has no version to upgrade from.
    sql "$name" $upgrade || { sql "$name" setup-schema -v 0.0 && sql "$name" $upgrade; }
done

export TEMPORAL_ADDRESS=temporal:7233
until temporal operator cluster health; do sleep 2; done
temporal operator namespace describe -n default || temporal operator namespace create -n default --retention 168h
for name in ForgeStatus ForgeStep ForgeProject ForgeDefinition; do
    temporal operator search-attribute create --name "$name" --type Keyword
done
