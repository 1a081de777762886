from alembic import context

# The caller's transaction holds the whole upgrade, so a crash leaves the old format.
context.configure(context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
