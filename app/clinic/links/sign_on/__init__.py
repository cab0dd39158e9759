"""The hospital's sign-on: an LDAP directory, or an OpenID Connect provider."""
