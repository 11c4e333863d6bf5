"""Choose the entries and rules that hooks send to an agent, and track what it already has."""
