"""Work in other processes on this computer. They talk over pipes, and open no port."""
