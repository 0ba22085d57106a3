"""Pages: the audit report, the browser and notebook display. They share their templates."""
