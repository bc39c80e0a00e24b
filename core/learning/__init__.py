"""From the evidence of a job and the answers of people to a draft, and what to ask next. It needs only numpy."""
