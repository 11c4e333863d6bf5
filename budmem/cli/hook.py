"""budmem hook"""

import sys

import click


@click.command("hook")
def command() -> None:
    """Answer a Claude Code hook event from standard input.

    `budmem install` registers this. It gives the agent the notes that bear on the session, a prompt or a file, and
    catches learnings. It always exits 0. `hooks = false` in the settings switches it off, and hook_session_start,
    hook_user_prompt_submit, hook_post_tool_use, hook_pre_compact, hook_stop and hook_session_end do so for one event.

    \b
    Example:
      echo '{"hook_event_name": "SessionStart"}' | budmem hook
    """
    from budmem.agents.hooks import main

    main(sys.argv[1:])
