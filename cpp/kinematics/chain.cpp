namespace duomind {}
