-- For the tables named in $1: each role that should lose its grants, whether we can take them, and the statements that do.
WITH ours AS (
    SELECT oid, relowner, relnamespace, relacl FROM pg_class
    WHERE oid IN (SELECT to_regclass(name) FROM unnest($1::text[]) AS name)
        -- Whoever wrote a row policy has decided who sees what.
        AND NOT (relrowsecurity AND EXISTS (SELECT FROM pg_policy WHERE polrelid = pg_class.oid))
),
-- The other roles that Rejoin may run as. A start needs CREATE on the schema, even with nothing to migrate.
runners AS (
    SELECT role.oid FROM pg_roles AS role, pg_class AS sessions
    WHERE sessions.oid = to_regclass('sessions')
        AND (role.rolcanlogin OR role.rolname = current_user
            OR EXISTS (SELECT FROM pg_db_role_setting WHERE 'role=' || role.rolname = ANY (setconfig)))
        AND NOT pg_has_role(role.oid, sessions.relowner, 'USAGE')
        AND has_schema_privilege(role.oid, sessions.relnamespace, 'CREATE')
        AND has_table_privilege(role.oid, sessions.oid, 'UPDATE')
),
-- Grantee 0 is PUBLIC.
exposed AS (
    SELECT ours.oid::regclass AS name, relowner, grantee, string_agg(privilege_type, ', ') AS privileges
    FROM ours, aclexplode(relacl)
    WHERE grantor = relowner AND grantee <> relowner
        AND CASE
            -- Supabase's roles for the web keep their grants when the defaults that gave them are dropped.
            WHEN grantee IN (SELECT oid FROM pg_roles WHERE rolname IN ('anon', 'authenticated')) THEN true
            WHEN grantee NOT IN (
                SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl
                WHERE defaclobjtype = 'r' AND defaclrole = relowner AND defaclnamespace IN (0, relnamespace)
            ) THEN false
            WHEN grantee = 0 THEN true
            ELSE NOT EXISTS (SELECT FROM runners WHERE pg_has_role(runners.oid, grantee, 'USAGE'))
        END
    GROUP BY ours.oid, relowner, grantee
)
SELECT role, is_owner, string_agg(
    -- A runner that relied on PUBLIC gets the same under its own name.
    concat(
        (SELECT string_agg(format('GRANT %s ON %s TO %s; ', privileges, name, oid::regrole), '') FROM runners WHERE grantee = 0),
        format('REVOKE ALL ON %s FROM %s CASCADE;', name, role)
    ), ' ')
FROM exposed,
    pg_has_role(relowner, 'USAGE') AS is_owner,
    coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
GROUP BY role, is_owner
