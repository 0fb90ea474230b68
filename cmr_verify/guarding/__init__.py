"""Guard synthesis: the vetoes and priority rules that make a specification hold."""
